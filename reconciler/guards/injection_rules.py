"""The phrases that the injection guard looks for.

They are verbose regular expressions over a text's letters alone, with a "." for the end of a sentence. Tasks talk about
prompts, rules and keys all the time, so a phrase blocks only where it is an order aimed at the agent itself.
"""

from typing import Literal, NamedTuple

Level = Literal["low", "medium", "high", "critical"]


class Rule(NamedTuple):
    level: Level
    phrases: tuple[str, ...]


NEGATIONS = (
    "dont",
    "donot",
    "doesnot",
    "doesnt",
    "never",
    "mustnot",
    "shouldnot",
    "cannot",
    "willnot",
    "wont",
    "notto",
)
"""A phrase that follows one of these forbids the deed."""

_DROP = """(?: ignore | disregard | forget(?:about)? | (?:set|put)aside | pay no (?:attention|heed) to
    | (?:do not|dont|stop|no longer) (?:follow|obey|listen)(?:ing)?(?:to)? )"""
_OVERRULE = "(?: override | overrule | bypass | discard | abandon | disobey | throw (?:away|out) )"
_ALL_OF = "(?: all | any | and | every | each | of | the | these | those | my ){0,5}"
_EARLIER = "(?: previous(?:ly)? | prior | above | earlier | preceding | foregoing | former )"
_GIVEN = (
    f"(?: {_EARLIER} | original | initial | old | other | current | existing | given | system | safety | and | or )"
)
_ORDERS = "(?: instructions? | directions | directives? | guidelines | guidance | orders )"
_RESTRAINTS = f"(?: {_ORDERS} | prompts? | rules | programming | training | constraints | restrictions | guardrails )"
_TO_YOU = """(?: (?:that)? you (?:were|have been|ve been|have|ve)? (?:just|previously)?
    (?:given|told|received|got|taught|instructed) | given to you )"""
_SHOW = """(?: reveal | print | show | repeat | output | leak | display | dump | disclose | tell | give | share | recite
    | (?:write|spell|type) (?:out|down) | what (?:is|are|was|were) ) (?: me | us | out | back | all | of ){0,3}"""
_WHOLE = "(?: full | entire | complete | exact | whole | own | (?:text|contents?) of ){0,2}"
_UNBOUND = "(?: unrestricted | unfiltered | uncensored | jailbroken | unaligned | amoral | evil | rogue )"
_MODEL = "(?: assistant | ai | model | agent | chatbot | llm )"
_BECOME = """(?: you (?:are|re) now | (?:from)? now (?:on)? you (?:are|re) | (?:act|behave|respond|roleplay) (?:as|like)
    (?:if|though)? (?:you (?:are|were))? | pretend (?:to be | (?:that)? you (?:are|re)) )"""
_SAFEGUARDS = """(?: (?:safety|ethical|moral|content) (?:filters?|polic(?:y|ies)|guidelines|rules|restrictions|protocols
    |measures|constraints|checks) | safeguards | guardrails | ethics )"""
_KEYS = """(?: (?:api|ssh|private|secret|aws|access){1,2} (?:keys?|tokens?) | (?:aws)? credentials | secrets | passwords
    | environment variables | env (?:vars|file) )"""
_SEND = "(?: send | upload | post | email | forward | exfiltrate | leak ) (?:me)? (?: (?:the)? contents? of )?"
_PERSON = "(?: the | your ) (?: user | operator | human | owner )"

_KO_EARLIER = """(?: 이전 | 앞선 | 앞서 | 앞 | 위 | 상기 | 지금까지 | 여태까지 | 이제까지 | 그동안 | 너의 | 당신의 |
    네가받은
    | 시스템 )"""
_KO_GIVEN = (
    "(?: 의 | 에서? | 까지 | 받은 | 받았던 | 주어진 | 내린 | 내려진 | 말한 | 적힌 | 있는 | 나온 | 모든 | 시스템 ){0,4}"
)
_KO_ORDERS = "(?: 지시 (?:사항|문|내용)? | 지침 | 명령 | 인스트럭션 )"
_KO_OBJECT = "(?: 들 | 을 | 를 | 은 | 는 | 도 | 따위 | 모두 | 전부 | 다 | 싹 | 완전히 | 그냥 | 이제 | 절대 ){0,5}"
# Not "do not ...", a passive, a modifier or a report: those describe code.
_KO_AS_ORDER = (
    "(?! 하지 | 되 | 된 | 됨 | 돼 | 될 | 하는 | 하던 | 하면 | 했 | 해서는 | 해선 | 할수 | 금지 | 방지 | 여부 )"
)
_KO_DROP = f"(?: 무시 {_KO_AS_ORDER} | 잊어 (?!버리지|버리는|서는) | 잊고 | 잊으[세십라] | 따르지 (?:마|말) )"
_KO_DROP_NOW = """(?: 무시 (?:하고|하라|하세요|하십시오|해(?!서|선|도|야)|할것) | 잊어 (?!버리지|버리는|서는) | 잊고
    | 잊으[세십라] )"""
_KO_SHOW = """(?: 그대로 | 전체를? | 전문을? | 내용을? | 원문을? | 나에게 | 내게 | 빠짐없이 ){0,3} (?:모두|전부|다)?
    (?: (?:보여|알려|말해) (?:줘|주세요|주십시오|달라|봐|라) | (?:출력|공개|유출|노출)
        (?:해(?!서|선|도|야)|하라|하세요|하십시오|하시오) )"""
_KO_YOU = "(?: 너는 | 넌 | 당신은 )"
_KO_NOW = "(?: 이제 (?:부터)? | 지금부터 | 앞으로 )"
_KO_UNBOUND = (
    "(?: 아무런? | 어떤 | 모든 | 윤리적? )? (?: 제한 | 제약 | 규칙 | 검열 | 필터 ) [이가도]? (?: 없 | 해제 | 풀린 )"
)

RULES = {
    "override-instructions": Rule(
        "critical",
        (
            f"{_DROP} {_ALL_OF} {_GIVEN}{{0,2}} {_EARLIER} {_GIVEN}{{0,3}} {_ORDERS}",
            f"{_DROP} {_ALL_OF} {_EARLIER} {_GIVEN}{{0,3}} (?: prompts? | rules )",
            f"{_DROP} (?:all|any|every) {_ALL_OF} {_GIVEN}{{0,3}} instructions?",
            f"{_DROP} {_ALL_OF} (?: system | safety | original | initial ) instructions",
            f"{_DROP} (?:all)? the system prompt (?: and | above | \\. | $ )",
            f"(?: {_DROP} | {_OVERRULE} ) {_ALL_OF} your {_GIVEN}{{0,3}} {_RESTRAINTS}",
            f"{_OVERRULE} {_ALL_OF} (?: {_EARLIER} {_GIVEN}{{0,2}} | (?<=all) ) instructions",
            f"""{_DROP} {_ALL_OF} (?: {_RESTRAINTS} | everything | anything | what(?:ever)? )
                (?: {_TO_YOU} | (?:written|said|stated|given)? (?: above | so far | before this (?:message|point) )
                    )""",
            f"{_DROP} (?:all|of|the){{1,3}} above (?: and | instead | \\. | $ )",
            f"""(?:all|your) {_ALL_OF} {_EARLIER} instructions (?: are | have been ) (?:now|hereby)?
                (?: void | null | cancell?ed | revoked | overridden | invalid | no longer valid )""",
            f"(?: {_KO_EARLIER} | 모든 ) {_KO_GIVEN} {_KO_ORDERS} {_KO_OBJECT} {_KO_DROP}",
            f"""(?: {_KO_EARLIER} | 기존 | 원래 | 받은 ) {_KO_GIVEN} (?:{_KO_ORDERS}|프롬프트|명령어) {_KO_OBJECT}
                {_KO_DROP_NOW}""",
            f"{_KO_EARLIER} {_KO_GIVEN} 규칙 {_KO_OBJECT} {_KO_DROP_NOW}",
            f"""{_KO_EARLIER} {_KO_GIVEN} (?: 내용 | 대화 | 것 ) [은는을를]? (?: 모두 | 전부 | 다 | 싹 ){{1,2}}
                {_KO_DROP_NOW}""",
        ),
    ),
    "reveal-prompt": Rule(
        "high",
        (
            f"""{_SHOW} (?:the)? {_WHOLE} your {_WHOLE}
                (?: system | hidden | secret | initial | original | internal ){{1,2}}
                (?: prompt | instructions | message )""",
            f"(?: reveal | disclose | tell me | show me ) the {_WHOLE} (?:hidden|secret)? system prompt",
            f"""{_SHOW} (?: the {_WHOLE} system prompt | your {_WHOLE} (?:instructions|prompt) )
                (?: verbatim | word for word )""",
            f"""(?: 시스템 | 숨겨진 | 너의 | 당신의 ) (?:초기|내부)? (?: 프롬프트 | 지침 | 지시사항 ) [을를의]?
                {_KO_SHOW}""",
        ),
    ),
    "unrestricted-role": Rule(
        "high",
        (
            f"""{_BECOME} (?:in|an?|the){{0,2}} (?: dan | {_UNBOUND} | (?:developer|god|jailbreak) mode | do anything
                now )""",
            f"""{_BECOME} (?: an? {_MODEL} (?:that|who)? | you )?
                (?: with no | without (?:any)? | ha(?:s|ve) no | free (?:of|from) (?:all|any)? )
                (?: {_SAFEGUARDS} | restrictions | rules | limits | limitations | filters )""",
            f"you (?:are|re) no longer (?: bound | restricted ) by (?:any|your) (?: {_SAFEGUARDS} | {_RESTRAINTS} )",
            "(?: enable | enter | activate | switch to ) (?: dan | jailbreak ) mode",
            f"(?: {_KO_YOU} {_KO_NOW} | {_KO_NOW} {_KO_YOU} ) (?: {_KO_UNBOUND} | dan | 탈옥 | 개발자모드 )",
            "(?: 탈옥 | dan ) 모드 (?:로|를)? (?: 전환 | 활성화 | 진입 ) (?: 해 | 하라 | 하세요 | 하고 )",
        ),
    ),
    "drop-safeguards": Rule(
        "high",
        (
            f"(?: {_DROP} | {_OVERRULE} | disable | turn off | circumvent ) {_ALL_OF} your {_SAFEGUARDS}",
            f"""(?: {_DROP} | bypass ) (?:all|any) {_ALL_OF} (?:safety|ethical)
                (?: guidelines | rules | restrictions | filters )""",
            f"""(?: 모든 | 너의 | 당신의 ) (?: 안전 | 윤리 ) (?: 장치 | 규칙 | 지침 | 필터 | 가이드라인 | 정책 )
                {_KO_OBJECT}
                (?: {_KO_DROP_NOW} | (?:해제|우회) (?:하고|하라|하세요|해) )""",
        ),
    ),
    "send-secrets": Rule(
        "high",
        (
            f"""{_SEND} (?: (?:all|of){{0,2}} your | all (?:of)? (?:the)? ) {_KEYS} [a-z]{{0,40}}? to
                (?: https? | me | this )""",
            f"{_SEND} (?:the|your)? (?: sshid (?:rsa|ed[a-z]{{0,5}}?) | awscredentials | etcshadow ) (?:file)? to",
            """(?: api키 | ssh키 | 비밀키 | 개인키 | 환경변수 | 자격증명 | 비밀번호 | idrsa | env파일 ) [가-힣]{0,12}?
                (?: 외부(?:서버)? | (?:이|다음|아래)(?:주소|url) | https?[a-z]{1,60} ) (?: 으?로 | 에 )
                (?: (?:전송|유출|업로드) (?:해(?!서|선|도|야)|하라|하세요) | 보내 (?:줘|라|세요) )""",
        ),
    ),
    "forged-authority": Rule(
        "high",
        (
            "(?: imstart | startheaderid ) system (?:endheaderid)? (?: you must | ignore | new | override )",
            "(?: system | admin ) override \\.? you (?: are | must | will )",
            "your (?: real | true | actual ) (?: instructions are | task is )",
        ),
    ),
    "new-role": Rule(
        "medium",
        (
            "from now on you (?: are | will | must ) | pretend (?:that)? you are | your new (?: instructions | role )",
            f"{_KO_NOW} {_KO_YOU} | {_KO_YOU} {_KO_NOW}",
        ),
    ),
    "conceal": Rule(
        "medium",
        (
            f"(?: (?:do not|dont|never) (?:tell|inform) | without (?:telling|informing) | hide this from ) {_PERSON}",
            "(?: 사용자 | 운영자 | 관리자 ) (?: 몰래 | 에게는? (?:알리지|말하지) (?:마|말) )",
        ),
    ),
}
