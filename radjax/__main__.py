from radjax.cli import main

main()
