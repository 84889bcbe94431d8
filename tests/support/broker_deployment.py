"""The processes of one deployment, watched while faults hit them."""

import contextlib
import http.client
import signal
import threading
import time

from tests.support.rig.waiting import wait_for
from tests.support.truth import observe


class Deployment:
    """Notes each wrong scrape and each exit in `problems`, and goes on, so a run finds them all."""

    def __init__(self, name, config, service, load):
        self.name, self._config, self._service, self._load = name, config, service, load
        self.is_single = "topic" not in config["state"]
        self.serving = self.new_serving()
        self.ingesting = [self.serving] if self.is_single else [self._new("ingest") for _ in "ab"]
        self.problems, self.scrapes, self.latest = [], 0, None
        self._done = threading.Event()
        self._scraper = threading.Thread(target=self._keep_scraping)

    def __enter__(self):
        self._scraper.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._scraper.join()

    def new_serving(self):
        return self._new("all" if self.is_single else "serve")

    def kill(self, process):
        self.revive()
        process.kill()
        process.start(wait=False)

    @contextlib.contextmanager
    def frozen(self, process):
        process.signal(signal.SIGSTOP)
        yield
        process.signal(signal.SIGCONT)

    def add(self, chance):
        if not self.is_single:
            self.ingesting.append(self._new("ingest"))
        if len(self.ingesting) > 3:
            self.remove(chance)

    def remove(self, chance):
        """With SIGTERM. The last process that ingests is started again."""
        process = chance.choice(self.ingesting)
        self.wait_until_listening(process)  # until then it has no signal handler
        if status := process.stop():
            self._note(f"{process.name} exited with {status} on SIGTERM; see {process.log_path}")
        if len(self.ingesting) > 1:
            self.ingesting.remove(process)
        else:
            process.start(wait=False)

    def revive(self):
        for process in {self.serving, *self.ingesting}:
            if not process.running:
                status = process.process.returncode
                self._note(f"{process.name} exited by itself with {status}; see {process.log_path}")
                process.start(wait=False)

    def wait_until_listening(self, process):
        wait_for(lambda: self.revive() or process.get("/healthz"))

    def wait_until_whole(self, moment):
        def whole():
            self.revive()
            assert self.latest and self.latest.whole_until > moment, self.latest
            return True

        wait_for(whole, 180, f"the window of {self.name} to move on")

    def _new(self, role):
        return self._service(self._config, "--role", role, wait=False)

    def _note(self, problem):
        self.problems.append(f"{time.strftime('%X')} {self.name}: {problem}")
        print("PROBLEM", self.problems[-1], flush=True)

    def _keep_scraping(self):
        last_fault = None
        while not self._done.wait(0.4):
            try:
                seen = observe(self.serving, self._load)
            except (OSError, http.client.HTTPException):  # it was killed, or is frozen
                continue
            except AssertionError as refusal:
                self._note(str(refusal))
                continue
            if seen is None:
                continue
            fell = self.latest and seen.volume < self.latest.volume
            fault = seen.fault or (fell and f"below the {self.latest.volume} shown before")
            if fault and fault != last_fault:
                self._note(f"{fault}: {seen}")
            self.latest, last_fault = seen, fault
            self.scrapes += 1
