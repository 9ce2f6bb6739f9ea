"""The functions and options that `import mobpack` gives for running teams."""
