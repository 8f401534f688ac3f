import threading

from auditor.dynamic.judge.pacing import starting_a_worker


def test_workers_start_one_at_a_time(uuid, lock):
    started = threading.Event()

    def start():
        with starting_a_worker(uuid, lock):
            started.set()

    with starting_a_worker(uuid, lock):
        threading.Thread(target=start, daemon=True).start()
        assert not started.wait(0.4)
    assert started.wait(10)
