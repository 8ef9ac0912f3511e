"""Workers in threads of the test's own process."""

import threading


class Background:
    def __init__(self, ledger):
        self._ledger, self._started, self._errors = ledger, [], []

    def start(self, site):
        worker = self._ledger.worker(site=site, grace=0)
        self._started.append((worker, threading.Thread(target=self._work, args=[worker])))
        self._started[-1][1].start()
        return worker

    def stop(self):
        while self._started:
            worker, thread = self._started.pop()
            worker.stop()
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _work(self, worker):
        try:
            worker.run()
        except BaseException as error:
            self._errors.append(error)
