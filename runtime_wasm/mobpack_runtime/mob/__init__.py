"""What a program holds: a `Runtime`, a live `Mob`, or a read-only `MobView`."""
