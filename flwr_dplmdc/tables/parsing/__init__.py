"""What a cell says: numbers, dates, and the spelling of classes."""
