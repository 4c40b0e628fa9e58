"""Counts the AWS calls of a hub with many contracts. Each contract halts a state machine of its own."""

from tests.unit.gate.world import WHO, World


def count_calls(contracts, while_idle=None):
    """Returns the number of calls for each kind of work. `while_idle` adds work, as functions of the world."""
    world, counts = World(), {}

    def count(name, work):
        world.cloud.calls.clear()
        work(world)
        counts[name] = world.cloud.calls.total()

    jobs = [world.deploy("halt_downstream", f"gate-{number}", target=number) for number in range(contracts)]
    start = world.clock()
    for job in jobs:
        world.clock.now = start  # or the first verdicts would be stale by the time of the last
        world.halts(job, job.id)
        job.run("good")
    world.sweep()
    for name, work in {"idle sweep": World.sweep, **(while_idle or {})}.items():
        count(name, work)

    shared = world.deploy("halt_downstream", "shared")
    for job in jobs:
        world.execution(job.id)
        job.override("close")
    count("sweep that halts and announces every gate", World.sweep)
    count("sweep with every gate closed", World.sweep)

    shared.override("close")
    for job in jobs:
        world.halts(shared, job.id)
        job.gate.clear_overrides(**WHO)
    world.sweep()
    count("sweep with every gate waiting to resume", World.sweep)
    shared.gate.clear_overrides(**WHO)
    shared.run("good")
    count("sweep that resumes every gate's execution", World.sweep)
    assert world.cloud.redrives.total() == contracts
    return counts


def count_chain_calls(contracts, levels):
    """Returns the same for one root with chains of `levels` gates below it."""
    world, counts = World(), {}

    def count(name, work):
        world.cloud.calls.clear()
        work()
        counts[name] = world.cloud.calls.total()

    start, jobs = world.clock(), []
    for number in range(contracts):
        world.clock.now = start
        above = (f"gate-{0 if (number - 1) % levels == 0 else number - 1}",) if number else ()
        jobs.append(world.deploy("halt_downstream", f"gate-{number}", target=number, above=above))
        jobs[-1].run("good")
    world.drain_stream()
    world.sweep()
    count("idle sweep", world.sweep)
    count("reading the lowest gate", jobs[levels].gate.status)
    jobs[0].override("close")
    count("closing the root", world.drain_stream)
    assert all(job.gate.record().state.condition == "upstream_closed:halts" for job in jobs[1:])
    return counts
