from tests.support.checking import check
from tests.support.rig.waiting import wait_for
from tests.support.service import config_for, gauge, records, settle, transact, wait_for_gauge


def test_missing_permissions_are_named_and_reading_starts_once_granted(secure, service, tmp_path):
    hidden, described = secure.create_topic(), secure.create_topic()
    secure.allow("DESCRIBE", described)
    config = config_for(secure, [hidden, described], client=secure.login())
    messages = [f"Not permitted to see topic {hidden}", f"Not permitted to read topic {described}"]

    checked = check(config, tmp_path, "--connect")  # while the topics are still empty
    assert checked.returncode == 1
    assert [message for message in messages if message not in checked.stdout] == []

    for topic in (hidden, described):
        secure.produce(topic, records(10))
    running = service(config, wait=False)
    wait_for(lambda: all(message in running.log for message in messages), what="both messages")
    assert not gauge(running, "window_complete")

    for topic in (hidden, described):
        secure.allow("READ", topic)
    wait_for_gauge(running, "volume", 20)


def test_a_forbidden_topic_with_old_records_stops_no_other(secure, service):
    allowed, described = secure.create_topic(), secure.create_topic()
    secure.allow("READ", allowed)
    secure.allow("DESCRIBE", described)
    for topic in (allowed, described):
        secure.produce(topic, records(10, timestamp=1) + records(10))
    running = service(config_for(secure, [allowed, described], client=secure.login()))
    wait_for_gauge(running, "records_total", 10)
    assert f"Not permitted to read {described}" in running.log

    secure.allow("READ", described)
    wait_for_gauge(running, "volume", 20)


def test_read_permission_is_enough_for_a_topic_with_aborted_records(secure, service):
    topic = secure.create_topic()
    secure.allow("READ", topic)
    for commit in True, False, True:
        transact(secure, topic, commit=commit)
    running = service(config_for(secure, topic, client=secure.login()))
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume") == 10
    assert scrape.value("sketchwatch_window_complete") == 1
    assert "Grant DescribeConfigs" in running.log


def test_replicas_run_on_the_permissions_that_check_asks_for(secure, service, tmp_path):
    topic = secure.create_topic()
    secure.produce(topic, records(10))
    secure.allow("READ", topic)
    state = f"{topic}-state"
    config = config_for(secure, [topic], client=secure.login(), state={"topic": state})
    group = config["kafka"]["group.id"]

    checked = check(config, tmp_path, "--connect")
    assert checked.returncode == 1
    assert [line for line in checked.stdout.splitlines() if line.startswith("Not permitted")] == [
        f"Not permitted to use state topic {state}. Grant Read, Write, DescribeConfigs on it.",
        f"Not permitted to join group {group}. Grant Read on it.",
        f"Not permitted to write checkpoints. Grant Write on the transactional ids {group}-*.",
    ]
    refused = service(config, wait=False)
    assert refused.wait() == 1
    assert f"Not permitted to use state topic {state}" in refused.log

    for operation in ("READ", "WRITE", "DESCRIBE_CONFIGS", "CREATE"):
        secure.allow(operation, state)
    secure.allow("READ", group, "GROUP")
    secure.allow("WRITE", f"{group}-", "TRANSACTIONAL_ID", "PREFIXED")
    wait_for_gauge(service(config), "volume", 10)
    checked = check(config, tmp_path, "--connect")
    assert checked.returncode == 0, checked.stdout
