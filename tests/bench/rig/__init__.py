"""A load rig that takes little of the CPU it shares with what it measures. It speaks to loopback only."""
