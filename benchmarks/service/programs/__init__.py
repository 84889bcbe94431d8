"""The contenders. Each is a process that takes its job as one JSON argument."""
