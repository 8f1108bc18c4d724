"""What a survey should count, given its sources: response, instrument, background and noise."""
