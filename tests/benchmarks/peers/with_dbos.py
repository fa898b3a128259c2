"""Usage: with_dbos.py chain|fan STEPS"""

import asyncio
import subprocess
import sys

from dbos import DBOS, SetWorkflowID

shape, steps = sys.argv[1], int(sys.argv[2])
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "enable_otlp": False})


@DBOS.step()
def step():
    subprocess.run(["/bin/true"], check=True)


@DBOS.step()
async def async_step():
    await asyncio.to_thread(subprocess.run, ["/bin/true"], check=True)


@DBOS.workflow()
def chain():
    for _ in range(steps):
        step()


@DBOS.workflow()
async def fan():
    slots = asyncio.Semaphore(8)

    async def in_a_slot():
        async with slots:
            await async_step()

    await asyncio.gather(*(in_a_slot() for _ in range(steps)))


if __name__ == "__main__":
    DBOS.launch()
    with SetWorkflowID("bench"):
        chain() if shape == "chain" else asyncio.run(fan())
    DBOS.destroy()
