"""The other schedulers, each with the fastest settings that we know of. docs/performance.md lists those.

A peer's module has such of these functions as make sense for it. Each starts the peer anew, in the current folder.

    run(jobs) -> jobs a second, of `true` on two slots
    one(times) -> milliseconds from a submit to its known result, for each of that many jobs
    queue(batches, size, differ) -> jobs submitted a second, and bytes of growth for each, with no worker

`calling` runs them in a new, small process, since a fork costs what its process holds. They import nothing of the
product.
"""
