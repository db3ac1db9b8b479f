"""Pages and pictures: a sweep's report, a schedule's trend, and notebook views."""
