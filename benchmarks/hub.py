"""How many AWS calls a hub's sweep and `dqgate status` make as the number of contracts grows."""

import argparse
import os

from dqgate.operate import status
from dqgate.operate.account import Account
from dqgate_runtime.aws import Clients
from tests.unit.gate.growth import count_calls, count_chain_calls


def status_of_all(world) -> None:
    reports = status.overview(Account(Clients(world.cloud), str).contracts())
    assert {report["verdict"] for report in reports} == {"passed"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contracts", nargs="*", type=int, default=[50, 500, 1000])
    sizes = parser.parse_args().contracts
    os.environ["TOPIC_ARN"] = "notices"
    counts = [count_calls(size, {"`dqgate status`": status_of_all}) for size in sizes]
    for count, size in zip(counts, sizes, strict=True):
        count |= {f"in chains: {work}": calls for work, calls in count_chain_calls(size, levels=10).items()}
    print("| Work | " + " | ".join(f"{size:,} contracts" for size in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for work in counts[0]:
        print(f"| {work[0].upper()}{work[1:]} | " + " | ".join(f"{count[work]:,}" for count in counts) + " |")


if __name__ == "__main__":
    main()
