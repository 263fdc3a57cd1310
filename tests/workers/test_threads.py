import asyncio
import threading

import pytest

from workers.threads import Pool


def test_every_call_gets_its_own_outcome():
    async def run():
        pool = Pool(3, "test")
        for count in (1, 2, 500, 1):
            calls = [pool.run(divmod, 100, number % 7) for number in range(count)]
            for number, found in enumerate(await asyncio.gather(*calls, return_exceptions=True)):
                assert (
                    found == divmod(100, number % 7) if number % 7 else isinstance(found, ZeroDivisionError)
                )

    asyncio.run(run())


def test_a_call_that_hangs_shows_and_holds_up_only_its_own_thread():
    async def run():
        pool, release = Pool(2, "test"), threading.Event()
        hanging = pool.run(release.wait, 60)
        assert await pool.run(abs, -1) == 1
        await asyncio.sleep(0.02)
        assert pool.longest_call_s >= 0.01
        release.set()
        assert await hanging

    asyncio.run(run())


def test_a_cancelled_call_is_not_made_and_one_under_way_is_forgotten():
    async def run():
        pool, release, made = Pool(1, "test"), threading.Event(), []
        first, second, third = pool.run(release.wait, 60), pool.run(made.append, 2), pool.run(made.append, 3)
        await asyncio.sleep(0.01)
        first.cancel()
        second.cancel()
        release.set()
        await asyncio.wait_for(third, 10)
        assert made == [3]
        with pytest.raises(asyncio.CancelledError):
            await first

    asyncio.run(run())
