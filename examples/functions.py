"""Count primes with a function job for each range: python functions.py"""

from math import isqrt


def count_primes(start: int, stop: int) -> int:
    candidates = range(max(start, 2), stop)
    return sum(all(n % d for d in range(2, isqrt(n) + 1)) for n in candidates)


if __name__ == "__main__":
    from jobledger import JobSpec, Ledger

    with Ledger.open() as ledger:
        receipts = ledger.submit_many(
            JobSpec(function="functions:count_primes", args=[start, start + 1000])
            for start in range(0, 20_000, 1000)
        )
        ids = [receipt.id for receipt in receipts]
        ledger.worker(only=ids).run(until_idle=True)
        ledger.wait(*ids)
        print(sum(map(ledger.result, ids)), "primes below 20,000")
