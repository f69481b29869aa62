"""Search, parsing and work limits that several assertion types share."""
