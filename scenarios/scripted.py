"""Users as SimPy processes: Alice asks until she is answered, and Bob answers."""

import netsim


def ask(user):
    while True:
        yield user.env.timeout(user.rng.exponential(600))
        user.send("bob", payload="are you there?")
        while (yield user.receive(timeout=300)) is None:
            user.send("bob", payload="hello?")


def answer(user):
    while True:
        message = yield user.receive()
        yield user.env.timeout(user.rng.exponential(30))
        user.send(message.sender, reply_to=message)


sim = netsim.Simulation(netsim.BinomialPoolMix(period=30, alpha=0.5), seed=1)
sim.add_traffic(netsim.Population(users=30, rate=0.005))
sim.add_user("alice", ask)
sim.add_user("bob", answer)
run = sim.run(until="7 days")

estimate = netsim.attack(run.observed, "least-squares")
print(estimate.profiles.loc["alice"].nlargest(3))
