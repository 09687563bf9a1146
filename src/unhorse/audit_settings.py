"""Where pickled audits look for their settings' class."""

from unhorse.settings.audit import AuditSettings as AuditSettings
