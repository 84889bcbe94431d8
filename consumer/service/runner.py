"""The service from start to stop, through reloads."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from consumer.config.specs import Config
from consumer.kafka.clients import Clients
from consumer.model.clock import Clock
from consumer.model.errors import SketchwatchError, StartOverError, UnavailableError
from consumer.service.pipeline import Pipeline
from consumer.service.vitals import Vitals
from consumer.service.wiring import Role, wire
from consumer.view.board import Board

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.3


@dataclass
class Requests:
    """Signal handlers only set these, since an exception inside a poll would lose its batch."""

    stop: bool = False
    reload: bool = False


class Runner:
    def __init__(
        self,
        board: Board,
        role: Role,
        requests: Requests,
        reload: Callable[[], Config] | None,
        on_ready: Callable[[], None],
        clock: Clock,
    ) -> None:
        self._board, self._role, self._requests = board, role, requests
        self._reload, self._on_ready, self._clock = reload, on_ready, clock
        self._vitals = Vitals(clock())
        self._config = board.config
        self._fallback: Config | None = None
        """The configuration that last worked, until a reloaded one does."""

    def run(self) -> None:
        while not self._requests.stop:
            clients = None
            try:
                with ExitStack() as stack:
                    clients = Clients(self._config)
                    self._run_pipeline(clients, stack)
            except StartOverError as error:
                log.warning("%s. Starting again from the stored state.", error)
            except SketchwatchError as error:
                self._recover(error, clients)

    def _run_pipeline(self, clients: Clients, stack: ExitStack) -> None:
        config, board = self._config, self._board
        wiring = wire(config, self._role, clients, self._clock, stack)
        pipeline = Pipeline(config, self._role, wiring, board, self._vitals, self._clock)
        while not self._requests.stop and not self._reloaded():
            pipeline.step()
            wiring.watchdog.check()
            if pipeline.is_ready:
                self._fallback = None
                if not board.ready:
                    board.ready = True
                    self._on_ready()
            elif self._is_starting:
                clients.check_login()
        if not pipeline.finish():
            log.warning("The last records are not in a checkpoint. They will be read again.")

    @property
    def _is_starting(self) -> bool:
        """Later on, a refused login may well pass, and is only logged."""
        return not self._board.ready or self._fallback is not None

    def _recover(self, error: SketchwatchError, clients: Clients | None) -> None:
        try:
            if not isinstance(error, UnavailableError):
                raise error
            if clients is not None and self._is_starting:
                clients.check_login()
            log.warning("%s", error)
            time.sleep(_RETRY_SECONDS)
            self._reloaded()
        except SketchwatchError as failure:
            if self._fallback is None:
                raise
            log.error("The new configuration fails, so the old one stays. %s", failure)
            self._config, self._fallback = self._fallback, None

    def _reloaded(self) -> bool:
        if not self._requests.reload:
            return False
        self._requests.reload = False
        if self._reload is None:
            log.warning("There is no file to reload.")
            return False
        try:
            new = self._reload()
        except SketchwatchError as error:
            log.error(
                "The file is not valid, so the old configuration stays.\n%s",
                error,
                extra={"always": True},
            )
            return False
        old = self._config
        state = replace(old.state, interval=new.state.interval)
        if (new.http, new.state) != (old.http, state):
            log.warning("Changes to http, and to where state is kept, take a restart.")
        self._fallback = self._fallback or old
        self._config = replace(new, http=old.http, state=state)
        log.info("Reloading the configuration.")
        return True
