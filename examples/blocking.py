"""Scripts from a program with no event loop, on several threads, with an approval in between.

python examples/blocking.py
"""

from concurrent.futures import ThreadPoolExecutor

from pycodemode import BlockingCodeMode, Functions


def get_total(order: int) -> int:
    """What an order cost."""
    return order * 10


def refund(order: int) -> str:
    """Pay an order back."""
    return f"Refunded order {order}."


def main():
    with BlockingCodeMode() as cm:
        cm.add("shop", Functions(get_total, refund))

        def total_of(order):
            return int(cm.session().exec(f"await tools.shop.get_total(order={order})").output)

        with ThreadPoolExecutor(4) as threads:
            print(f"They come to {sum(threads.map(total_of, range(1, 51)))}.")

        session = cm.session()
        result = session.exec("await tools.shop.refund(order=7)")
        print(result.status, result.question.calls)
        print(session.resume(approve=True).text)


if __name__ == "__main__":
    main()
