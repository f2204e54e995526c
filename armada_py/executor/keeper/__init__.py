"""The keeper: a small process that is the parent of every job process, and outlives the executor.

It holds exit codes for a restarted executor to adopt, and kills runs whose lease nobody renews. `handle`, `launch` and
`sweep` run in the executor. The rest runs in the keeper, and imports nothing heavy, since every command waits for it.
"""
