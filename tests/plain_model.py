"""A cascade of timed and threshold mixes, with one SimPy event per message per hop.

It shares no code with netsim. Within an instant, timers go first, and then messages in order of
reaction step, and then of id, or of `shuffle(id, mixes passed)` between two mixes.
"""

import simpy


class PlainCascade:
    """`mixes` are ("timed", period) or ("threshold", count). `log` has every message sent."""

    def __init__(self, mixes, latency, shuffle):
        self.env = simpy.Environment()
        self.mixes, self.latency, self.shuffle = mixes, latency, shuffle
        self.pools = [[] for _ in mixes]
        self.inboxes, self.log = {}, []
        self.last_delivery = (-1, 0)
        for place, (kind, period) in enumerate(mixes):
            if kind == "timed":
                self.env.process(self.tick(place, period))

    def send(self, number, sender, receiver):
        message = {"id": number, "sender": sender, "receiver": receiver, "sent": self.env.now}
        self.log.append(message)
        time, step = self.last_delivery
        self.carry(message, 0, step + 1 if time == self.env.now else 0)

    def carry(self, message, place, step):
        step = 0 if self.latency else step
        event = self.env.event()
        event._ok, event._value = True, None
        event.callbacks.append(lambda _: self.arrive(message, place, step))
        between = 0 < place < len(self.mixes)
        rank = int(self.shuffle(message["id"], place) * 10**15) if between else message["id"]
        self.env.schedule(event, 2 + step * 10**15 + rank, self.latency)

    def arrive(self, message, place, step):
        if place == len(self.mixes):
            message["delivered"] = self.env.now
            self.last_delivery = (self.env.now, step)
            self.inbox(message["receiver"]).put(message)
            return
        self.pools[place].append(message)
        if self.mixes[place] == ("threshold", len(self.pools[place])):
            self.flush(place, step + 1)

    def flush(self, place, step):
        while self.pools[place]:
            self.carry(self.pools[place].pop(), place + 1, step)

    def tick(self, place, period):
        while True:
            yield self.env.timeout(period)
            self.flush(place, 0)

    def inbox(self, name):
        return self.inboxes.setdefault(name, simpy.Store(self.env))
