"""What the alerts cost, as of the latest audit."""

from knockon.analysis.audit.sections import lead, sections
from knockon.server.audits import Audits
from knockon.server.web.dashboard.rendering import Context, PageRoute, Visit


async def audit(visit: Visit, audits: Audits) -> Context:
    found = audits.latest if visit.caller.whole_fleet else None
    return {"lead": lead(found) if found else None, "sections": sections(found) if found else []}


PAGES = [PageRoute("/audit", "audit.html", "viewer", audit)]
