"""librdkafka asks one broker, chosen at random, about topics. It may be out of reach."""

from concurrent.futures import Future
from unittest.mock import Mock

from consumer.kafka.admin import ConfluentAdmin


def test_a_question_that_gets_no_answer_is_put_to_another_broker():
    client, unanswered = Mock(), Future()

    def describe_configs(resources, request_timeout):
        answered = Future()
        answered.set_result({"cleanup.policy": Mock(value="compact")})
        if not client.list_topics.called:  # which draws again
            unanswered.result(request_timeout)
        return dict.fromkeys(resources, answered)

    client.describe_configs = describe_configs
    admin = ConfluentAdmin(Mock(admin=lambda: client, round_trip_seconds=None))
    assert admin.topic_settings("t") == {"cleanup.policy": "compact"}
    unanswered.set_result(None)
