"""Amazon MSK's IAM login, which takes a token callback rather than a property."""

from typing import Any

from consumer.model.errors import UsageError


def msk_iam_settings(region: str) -> dict[str, Any]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError as error:
        raise UsageError(
            "aws.msk.iam.region needs AWS's signer. Install sketchwatch with the extra [msk]."
        ) from error

    def token(_: str | None) -> tuple[str, float]:
        text, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        return text, expiry_ms / 1000

    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
