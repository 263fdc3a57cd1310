"""How the group's leader deals partitions out to the detectors."""

from types import SimpleNamespace
from typing import Any

from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription


class EachTopicAssignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Cooperative and sticky, one topic at a time.

    kafka-python's own evens out the partitions of all topics together, and so may give one detector all the
    posts and another all the rescores, which are nearly always idle.
    """

    name = "hoaxwatch-each-topic"

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, ConsumerProtocolAssignment]:
        dealt: dict[str, list[Any]] = {member.member_id: [] for member in members}
        for topic in sorted({topic for member in members for topic in member.metadata.topics}):
            readers = [self._only(topic, member) for member in members if topic in member.metadata.topics]
            for member_id, share in super().assign(cluster, readers).items():
                dealt[member_id].append((topic, [each.partition for each in share.partitions()]))
        return {
            member: ConsumerProtocolAssignment(self.version, share, b"") for member, share in dealt.items()
        }

    def _only(self, topic: str, member: Any) -> Any:
        owned = [each for each in member.metadata.owned_partitions if each.topic == topic]
        subscription = ConsumerProtocolSubscription(
            version=self.version, topics=[topic], user_data=b"", owned_partitions=owned
        )
        return SimpleNamespace(member_id=member.member_id, metadata=subscription)
