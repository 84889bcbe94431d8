"""Heavy hitters: an exact buffer, cut down to a mergeable summary when it fills."""
