"""Reading a survey: files, loggers, units, geography and exposure."""
