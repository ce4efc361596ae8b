"""Share watermarked pictures across a mix with one honest and two leaking recipients."""

import numpy as np

import netsim
from netsim.watermark import Key, tamper

model = netsim.SharingModel(
    epochs=12,
    period="1 hour",
    reward=2,
    leak_reward=-2,
    detection=0.9,
    false_alarm=0.01,
    recipients=[{"names": ["mallory", "trudy", "bob"], "levels": 3}],
)
recipients = {
    "mallory": netsim.Recipient(leak_rate=1, tamper=lambda copy, rng: tamper(copy, "jpeg", 50)),
    "trudy": netsim.Recipient(leak_rate=0.7, mean_delay=3600),
    "bob": netsim.Recipient(leak_rate=0),
}
picture = np.tile(np.arange(60, 188, dtype=np.uint8), (128, 1))
sharing = netsim.Sharing(model, recipients=recipients, key=Key.generate(), contents=[picture])

sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=600), seed=1)
sim.add_traffic(sharing)
episode = netsim.Episode(sim.run(until=sharing.duration))

print(episode.packets.to_string(index=False))
print(episode.advice().partners.to_string(index=False))
