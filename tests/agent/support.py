from contextlib import closing

from knockon.agent.settings import AgentSettings
from knockon.agent.spool import Spool
from knockon.core.wire import decode_occurrences, decode_readings


def open_spool(folder, **settings):
    return closing(Spool(AgentSettings(state=folder, **settings)))


def drain(spool):
    """Play the admin node: the events and the samples that it would get."""
    while spool.take_inbox():
        pass
    events, samples = [], []
    while (shipment := spool.next_shipment()).batches:
        for batch in shipment.batches:
            if batch.table == "events":
                events += decode_occurrences(batch.body)
            else:
                samples += decode_readings(batch.body)
        spool.acknowledge(shipment)
    return events, samples
