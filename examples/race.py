"""Takes the first job to end and cancels the others, with asyncio: `python examples/race.py`."""

import asyncio

from armada_py import JobSpec, LocalCluster


async def main() -> None:
    async with LocalCluster() as client:
        jobs = await client.submit_many(JobSpec(["sleep", seconds], cpu=0.1) for seconds in ("600", "0.1", "300"))
        await anext(client.as_completed(jobs))
        await client.cancel(jobs, "another was first")
        for job in await client.wait(jobs):
            print(" ".join(job.command), job.state)


asyncio.run(main())
