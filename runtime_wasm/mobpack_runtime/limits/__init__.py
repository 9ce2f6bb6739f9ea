"""Every limit that mobpack enforces, one module for each thing that is limited."""
