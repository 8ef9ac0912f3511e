"""`jobledger serve`. It needs the extra `server`."""
