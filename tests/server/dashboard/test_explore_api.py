from knockon.server.dashboard.explore_api import MAX_ANSWER_ROWS, MAX_CSV_ROWS
from tests.server.support import serving


async def test_a_large_answer_says_that_it_is_cut_and_a_download_is_never_cut(tmp_path):
    async with serving(tmp_path) as api:
        answer = await api.post("query", {"sql": f"FROM range({MAX_ANSWER_ROWS + 1})"})
        assert (len(answer["rows"]), answer["truncated"]) == (MAX_ANSWER_ROWS, True)
        assert (await api.post("query/csv", {"sql": f"FROM range({MAX_CSV_ROWS})"})).count(
            b"\n"
        ) == MAX_CSV_ROWS + 1
        assert "too large" in await api.refused(
            400, "POST", "query/csv", {"sql": f"FROM range({MAX_CSV_ROWS + 1})"}
        )

        unchartable = await api.post("query", {"sql": "SELECT 'text'", "chart": "scatter"})
        assert (
            unchartable["rows"] == [["text"]] and "needs a time or a number" in unchartable["chart_problem"]
        )
