"""Which files a run reads, in what order, and which of them make one delivery."""
