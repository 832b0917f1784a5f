"""The parts of a Solver: update rules, rate policies, its nets and its snapshots."""
