"""Reports for people and programs: of trace files, for `loopwatch analyze`, and of what a store holds."""
