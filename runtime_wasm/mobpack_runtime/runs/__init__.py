"""Runs: the service that starts and reports them, the scheduler, and each kind of step."""
