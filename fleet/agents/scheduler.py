"""Turns due decisions into reuse, joins and questions, and replies into answers. It never scans the fleet."""

import dataclasses
import random
import time
from collections import deque
from collections.abc import Iterable

from fleet.agents.channel import Channel
from fleet.agents.decision import EPSILON_S, Decision, Question, Request
from fleet.agents.journal import Journal
from fleet.agents.options import DecisionOptions
from fleet.agents.outcomes import Outcomes, failure_of
from fleet.agents.replies import Reply, ends_an_action, parse_replies
from fleet.agents.store import Key, Store, Stored
from llm_clients.types import Prompt

MAX_QUEUED_RECHECKS = 8


class Scheduler:
    def __init__(
        self, options: DecisionOptions, lockstep: bool, store: Store, outcomes: Outcomes, journal: Journal, seed: int
    ) -> None:
        self.channels: dict[str, Channel] = {}
        self._raw = options.raw
        self._reuses = options.reuse != "never" and not options.raw
        self._prefers_fresh = options.reuse == "when_busy" and not lockstep
        self._serves_outdated = options.reuse_key == "scene" and not lockstep
        self._recheck_share = options.recheck_share if options.reuse_key == "scene" else 0.0
        self._by_scene = options.reuse_key == "scene"
        self._store = store
        self._outcomes = outcomes
        self._journal = journal
        self._random = random.Random(seed)
        self._open: dict[Key, Question] = {}  # the latest question for each key, to be joined
        self._waiting: deque[Decision] = deque()  # by deadline
        self._now_s = 0.0

    def advance(self, now_s: float, due: Iterable[Decision]) -> None:
        """Questions that nothing else can answer go out first; what capacity is left goes to fresh answers."""
        self._now_s = now_s
        self._expire()
        covered = []
        for decision in due:
            self._supersede(decision.driver.unsent)
            if self._prefers_fresh and self._is_covered(decision):
                covered.append(decision)
            else:
                self._place(decision)
            self._waiting.append(decision)
        for channel in self.channels.values():
            channel.dispatch(now_s)
        for decision in covered:
            channel = self.channels[decision.model]
            if decision.driver.sent is None and not self._is_refreshing(decision) and channel.has_room():
                channel.send_spare(self._ask(decision))
            else:
                self._place(decision)

    def shed_unsent(self) -> None:
        for channel in self.channels.values():
            channel.shed_unsent()
        for decision in self._waiting:
            if not decision.outcome and decision.question is None:
                self._outcomes.expire(decision, "shed")

    def cancel_waiting(self) -> None:
        for decision in self._waiting:
            if not decision.outcome:
                self._detach(decision)
                self._outcomes.expire(decision, "cancelled")

    def _expire(self) -> None:
        waiting = self._waiting
        while waiting and (waiting[0].outcome or waiting[0].deadline_s <= self._now_s + EPSILON_S):
            decision = waiting.popleft()
            if not decision.outcome:
                was_sent = decision.question is not None and decision.question.request is not None
                self._detach(decision)
                self._outcomes.expire(decision, "late" if was_sent else "shed")
                self._free(decision)

    def _supersede(self, decision: Decision | None) -> None:
        if decision is not None:
            self._detach(decision)
            self._outcomes.drop(decision, "superseded")

    def _detach(self, decision: Decision) -> None:
        if (question := decision.question) is not None:
            question.waiters.remove(decision)
            if question.asker is None and question.request is None:
                self._withdraw(question, decision.model)

    def _withdraw(self, question: Question, model: str) -> None:
        self.channels[model].withdraw(question)
        self._forget(question)

    def _forget(self, question: Question) -> None:
        if self._open.get(question.key) is question:
            del self._open[question.key]

    def _free(self, decision: Decision) -> None:
        """This decision's own request no longer keeps its driver from asking again."""
        driver = decision.driver
        if driver.sent is decision:
            driver.sent = None
            if (parked := driver.unsent) is not None and parked.deadline_s > self._now_s + EPSILON_S:
                self._place(parked)

    def _stored(self, decision: Decision) -> Stored | None:
        return self._store.get(decision.key) or (self._store.outdated(decision.key) if self._serves_outdated else None)

    def _is_covered(self, decision: Decision) -> bool:
        return self._reuses and (decision.key in self._open or self._stored(decision) is not None)

    def _is_refreshing(self, decision: Decision) -> bool:
        question = self._open.get(decision.key)
        return question is not None and question.errand is not None

    def _joinable(self, decision: Decision) -> Question | None:
        question = self._open.get(decision.key)
        if question is None or question.request is None:
            return question
        return question if self.channels[decision.model].worth_joining(question.request) else None

    def _place(self, decision: Decision) -> None:
        if self._reuses and (stored := self._stored(decision)) is not None:
            self._reuse(decision, stored)
            return
        driver, queue = decision.driver, self.channels[decision.model].queue
        question = self._joinable(decision)
        if question is not None and question.request is not None:
            self._attach(decision, question)
            driver.unsent = None
        elif driver.sent is not None:
            driver.unsent = decision
        elif question is None:
            queue.put(self._ask(decision))
        else:
            self._attach(decision, question)
            if question.ticket:
                queue.put(question)

    def _ask(self, decision: Decision) -> Question:
        question = Question(decision.key, [])
        self._attach(decision, question)
        if self._reuses:
            self._open[question.key] = question
        return question

    def _attach(self, decision: Decision, question: Question) -> None:
        question.waiters.append(decision)
        decision.question = question
        if not self._raw:
            decision.driver.unsent = decision

    def _reuse(self, decision: Decision, stored: Stored) -> None:
        if self._store.get(decision.key) is None:
            self._run_errand(decision, "refresh")
        else:
            self._store.put(decision.key, stored, decision.guidance.on_trial)
            if self._is_worth_a_recheck(decision):
                self._run_errand(decision, "recheck")
        self._outcomes.answer(decision, stored.reply, "reused", stored.request)

    def _is_worth_a_recheck(self, decision: Decision) -> bool:
        return (
            not decision.prompter.words_are_all
            and self._random.random() < self._recheck_share
            and len(self.channels[decision.model].queue) < MAX_QUEUED_RECHECKS
        )

    def _run_errand(self, decision: Decision, errand: str) -> None:
        """Ask this driver's question without keeping it waiting."""
        question, queue = self._joinable(decision), self.channels[decision.model].queue
        if question is None:
            asker = dataclasses.replace(decision, errand=errand, outcome=errand, holds=0)
            asker.text()  # its memory as it is now
            question = self._open[decision.key] = Question(decision.key, [], asker)
            queue.put(question)
        elif question.ticket:
            question.demand += 1
            queue.put(question)

    def sending(self, questions: list[Question]) -> tuple[Request, Prompt]:
        totals = self._journal.counts.totals
        totals["requests"] += 1
        askers = [asker for question in questions if (asker := question.asker) is not None]
        request = Request(totals["requests"], questions, askers, self._now_s)
        for place, (question, asker) in enumerate(zip(questions, askers, strict=True)):
            question.request = asker.request = request
            asker.place = place
            asker.holds += 1
            for waiter in question.waiters:
                waiter.driver.unsent = None
            if question.waiters and not self._raw:
                asker.driver.sent = asker
        return request, askers[0].prompter.prompt([asker.text() for asker in askers])

    def shed(self, question: Question) -> None:
        assert question.asker is not None
        self._withdraw(question, question.asker.model)
        for waiter in question.waiters:
            self._outcomes.expire(waiter, "shed")

    def streamed(self, request: Request, piece: str) -> None:
        """Give each driver its own action once that has come. Others get it only from a reply that ended well."""
        request.text += piece
        if not ends_an_action(request.text, piece):
            return
        for asker, reply in zip(request.askers, parse_replies(request.text, len(request.askers)), strict=True):
            if reply is not None and asker.action_wall_s is None:
                asker.action_wall_s = time.monotonic()
                if not asker.outcome:
                    self._detach(asker)
                    self._outcomes.answer(asker, reply, "fresh")

    def finished(self, request: Request) -> None:
        count = len(request.askers)
        replies = [None] * count if request.error else parse_replies(request.text, count)
        for question, asker, reply in zip(request.questions, request.askers, replies, strict=True):
            self._forget(question)
            question.request = None
            if reply is not None and not request.cancelled:
                self._deliver(request, question, asker, reply)
            else:
                for waiter in question.waiters:
                    self._outcomes.expire(waiter, failure_of(request))
                if asker.outcome == "late" and not request.cancelled:
                    asker.outcome = failure_of(request)
            self._journal.release(asker)
            self._free(asker)

    def _deliver(self, request: Request, question: Question, asker: Decision, reply: Reply) -> None:
        if asker.reply is None or asker.reply.action == reply.action:
            asker.reply = reply  # with the words that followed an early action
        if asker.action_wall_s is None:
            asker.action_wall_s = request.trace.started_s + (request.trace.end_s or 0.0)
        for waiter in question.waiters:
            if waiter is asker:
                self._outcomes.answer(waiter, reply, "reused" if request.trace.repeated else "fresh")
            else:
                self._outcomes.answer(waiter, reply, "joined", request.serial)
        if not self._reuses:
            return
        if self._by_scene and not asker.prompter.words_are_all and (known := self._store.get(question.key)):
            asker.agrees = known.reply.action == reply.action
        self._store.put(question.key, Stored(reply, request.serial), asker.guidance.on_trial)
        if (twin := self._open.get(question.key)) is not None and twin.ticket:  # asked again while this one was slow
            self._withdraw(twin, asker.model)
            for waiter in twin.waiters:
                self._outcomes.answer(waiter, reply, "joined", request.serial)
