"""`hordegrid bench`: the same work done here and by peers, in one run."""
