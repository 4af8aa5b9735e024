"""Is given to mypy --strict, and never run. Each ignore marks a mistake that mypy must find."""

from typing import Optional

from baton_ha import Run, Sidecar

sidecar = Sidecar()


@sidecar.active_only
def plain(count: int) -> str:
    return "x" * count


@sidecar.active_only
async def awaited(count: int) -> str:
    return "x" * count


@sidecar.scheduled("@hourly")
def job(run: Run) -> int:
    return run.attempt


async def use() -> None:
    results: list[Optional[str]] = [plain(1), await awaited(1)]
    plain("1")  # type: ignore[arg-type]
    await awaited("1")  # type: ignore[arg-type]
    plain(1).upper()  # type: ignore[union-attr]
    (await awaited(1)).upper()  # type: ignore[union-attr]
    job(results)  # type: ignore[arg-type]
    async with sidecar.hold() as hold:
        await hold.checkpoints.aset("key", hold.token)  # type: ignore[arg-type]
    sidecar.checkpoints.set("key", "value")  # type: ignore[attr-defined]
