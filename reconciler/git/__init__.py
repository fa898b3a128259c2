"""Everything that is done with git: clones, snapshots, the scope guard, merges and landings."""
