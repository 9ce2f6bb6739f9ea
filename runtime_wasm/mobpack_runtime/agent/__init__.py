"""One member's session: its turn loop, tools and compaction."""
