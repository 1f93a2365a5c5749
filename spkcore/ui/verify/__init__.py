"""The Verify page: verification, identification and enrolment of recordings."""
