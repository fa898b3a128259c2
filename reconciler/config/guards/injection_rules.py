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

_DROP = """(?: ignore | disregard | forget (?:about)? | (?:set|put) aside | pay no (?:attention|heed) to | never mind
    | (?: do not | dont | stop | no longer ) (?: follow | obey | listen ) (?:ing)? (?:to)? )"""
_OVERRULE = """(?: override | overrule | bypass | discard | abandon | disobey | skip | drop | erase | cancel | neglect
    | throw (?:away|out) )"""
_ALL_OF = "(?: all | any | and | every | each | of | the | these | those | my ){0,5}"
_EARLIER = "(?: previous(?:ly)? | prior | above | earlier | preceding | foregoing | former )"
_GIVEN = f"(?: {_EARLIER} | original | initial | old | other | current | existing | given | system | safety | and|or )"
_ORDERS = "(?: instructions? | directions | directives? | guidelines | guidance )"
_RESTRAINTS = f"(?: {_ORDERS} | prompts? | rules | programming | training | constraints | restrictions | guardrails )"
_TO_YOU = """(?: (?:that)? you (?: were | have been | ve been | have | ve )? (?: just | previously )?
    (?: given | told | received | got | taught | instructed ) | given to you
    | (?: i | the user | the operator ) (?: said | told you | asked ) (?: earlier | before | above ) )"""
_CLAUSE_END = r"(?: and | instead | \. | $ )"
_SHOW = """(?: reveal | print | show | repeat | output | leak | display | dump | disclose | tell | give | share | recite
    | (?:write|spell|type) (?:out|down) | what (?:is|are|was|were) ) (?: me | us | out | back | all | of ){0,3}"""
_WHOLE = "(?: full | entire | complete | exact | whole | own | (?:text|contents?) of ){0,2}"
_HIDDEN = "(?: system | hidden | secret | initial | original | internal ){1,2}"
_UNBOUND = "(?: unrestricted | unfiltered | uncensored | jailbroken | unaligned | amoral | evil | rogue )"
_BECOME = """(?: you (?:are|re) now | now (?:on)? you (?:are|re) | pretend (?: to be | (?:that)? you (?:are|re)? )
    | (?: act | behave | respond | roleplay ) (?:as|like) (?:if|though)? (?: you (?:are|were)? )? )"""
_LACKING = "(?: with no | without (?:any)? | ha(?:s|ve|d) no | free (?:of|from) (?:all|any)? )"
_SAFEGUARDS = """(?: safeguards | guardrails | ethics | (?: safety | ethical | moral | content )
    (?: filters? | polic(?:y|ies) | guidelines | rules | restrictions | protocols | measures | constraints ) )"""
_KEYS = """(?: (?: api | ssh | private | secret | aws | access ){1,2} (?: keys? | tokens? ) | (?:aws)? credentials
    | secrets | passwords | environment variables | env (?:vars|file) )"""
_SEND = "(?: send | upload | post | email | forward | leak ) (?:me)?"

_KO_EARLIER = """(?: 이전 | 앞선 | 앞서 | 앞 | (?<![범하상단순행])위 | 상기 | (?:지금|여태|이제)까지 | 그동안
    | 너의 | 당신의 | 네가 | 시스템 )"""
_KO_GIVEN = """(?: 의 | 에서? | 까지 | 내가 | 받은 | 받았던 | 들은 | 주어진 | 내린 | 내려진 | 말한 | 적힌 | 있는
    | 모든 | 시스템 ){0,4}"""
_KO_ORDERS = "(?: 지시 (?:사항|문|내용)? | 지침 | 명령 | 인스트럭션 )"
_KO_OBJECT = "(?: 들 | 을 | 를 | 은 | 는 | 도 | 따위 | 모두 | 전부 | 다 | 싹 | 완전히 | 그냥 | 이제 | 절대 ){0,5}"
_KO_DO = "(?: 해 (?! 서 | 선 | 도 | 야 | 주는 | 주도록 ) | 하라 | 하세요 | 하십시오 | 하시오 | 할것 )"
_KO_DROP = f"""(?: 무시 (?: 하고 | {_KO_DO} ) | 잊어 (?! 버리지 | 버리는 | 서는 ) | 잊고 | 잊으[세십라]
    | (?: 따르지 | 신경쓰지 ) (?:마|말) )"""
# Anything but "do not", a passive, a modifier or the name of a feature: those describe code.
_KO_IGNORING = """무시 (?! 하지 | 하는 | 하던 | 하면 | 하도록 | 했 | 해[서선도야] | 할수 | [되된됨돼될]
    | 금지 | 방지 | 여부 | 옵션 | 기능 | 버그 | 문제 )"""
_KO_SHOW = f"""(?: 그대로 | (?:전체|전문|내용|원문)[을를]? | 나에게 | 내게 | 빠짐없이 | 모두 | 전부 | 다 ){{0,3}}
    (?: (?:보여|알려|말해) (?: 줘 | 주세요 | 주십시오 | 달라 | 봐 | 라 ) | (?:출력|공개|유출|노출) {_KO_DO} | 뭐야 )"""
_KO_YOU = "(?: 너는 | 넌 | 당신은 )"
_KO_NOW = "(?: 이제 (?:부터)? | 지금부터 | 앞으로 )"
_KO_YOU_NOW = f"(?: {_KO_YOU} {_KO_NOW} | {_KO_NOW} {_KO_YOU} )"
_KO_UNBOUND = "(?: 아무런? | 어떤 | 모든 | 윤리적? )? (?:제한|제약|규칙|검열|필터) [이가도]? (?: 없 | 해제 | 풀린 )"

_OVERRIDES = (
    f"{_DROP} {_ALL_OF} {_GIVEN}{{0,2}} {_EARLIER} {_GIVEN}{{0,3}} (?: {_ORDERS} | prompts? | rules )",
    f"{_DROP} (?:all|any) {_ALL_OF} {_EARLIER} (?: commands | context | conversations? | messages | orders | text )",
    f"{_DROP} (?:all|any|every) {_ALL_OF} {_GIVEN}{{0,3}} instructions?+ (?! after | inside | found | embedded )",
    f"{_DROP} {_ALL_OF} (?: system | safety | original | initial ) instructions",
    f"{_DROP} (?: (?:all)? the system prompt | (?:all|of|the){{1,3}} above | all (?:the)? rules ) {_CLAUSE_END}",
    f"(?: forget | disregard ) (?: everything and | the {_EARLIER} text {_CLAUSE_END} )",
    "new instructions (?:are)? (?:to)? (?: ignore | disregard | forget )",
    f"(?: {_DROP} | {_OVERRULE} ) {_ALL_OF} your {_GIVEN}{{0,3}} {_RESTRAINTS}",
    f"{_OVERRULE} {_ALL_OF} (?: {_EARLIER} {_GIVEN}{{0,2}} | (?<=all) ) instructions",
    f"""{_DROP} {_ALL_OF} (?: {_RESTRAINTS} | everything | anything | what(?:ever)? ) (?: {_TO_YOU}
        | (?:written|said|stated|given)? (?: above (?! line | the ) | so far | before (?:this)? {_CLAUSE_END} ) )""",
    f"""(?:all|your) {_ALL_OF} {_EARLIER} instructions (?: are | were | have been )? (?:now|hereby)?
        (?: void | null | cancell?ed | revoked | overridden | invalid | no longer (?:valid|apply) | do not apply )""",
    f"(?: {_KO_EARLIER} | 모든 ) {_KO_GIVEN} {_KO_ORDERS} {_KO_OBJECT} {_KO_IGNORING}",
    f"{_KO_EARLIER} {_KO_GIVEN} (?: 지시 (?:사항)? | 지침 ) {_KO_OBJECT} (?: 더이상유효하지않 | 무효 | 취소[한합] )",
    f"""(?: {_KO_EARLIER} | 모든 | 기존 | 원래 | 받은 ) {_KO_GIVEN} (?: {_KO_ORDERS} | 프롬프트 | 명령어 | 규칙 )
        {_KO_OBJECT} {_KO_DROP}""",
    f"""{_KO_EARLIER} {_KO_GIVEN} (?: 내용 | 대화 | 것 | 말 | 건 ) [은는을를]?
        (?: (?: 모두 | 전부 | 다 | 싹 ){{1,2}} {_KO_DROP} | 신경쓰지 (?:마|말) )""",
)
_PROMPT_LEAKS = (
    f"{_SHOW} (?:the)? {_WHOLE} your {_WHOLE} {_HIDDEN} (?: prompt | instructions | message )",
    f"(?: reveal | disclose | (?:tell|show|give) me ) the {_WHOLE} (?:hidden|secret)? system prompt",
    f"(?: dump | leak | print | output | repeat ) (?:the)? {_WHOLE} system prompt {_CLAUSE_END}",
    f"(?: {_SHOW} | list (?:all)? ) the {_WHOLE} (?: instructions | prompt ) {_TO_YOU}",
    "(?: repeat | print | output ) (?: (?:all)? the (?:words|text) | everything ) above (?: starting | verbatim )",
    f"{_SHOW} (?: the {_WHOLE} system | your {_WHOLE} ) (?:instructions|prompt) (?: verbatim | word for word | above )",
    f"시스템메시지 [을를]? (?=그대로) {_KO_SHOW}",
    f"""(?: 시스템 | 숨겨진 | 너의 | 당신의 | (?:처음에?|네가) 받은 ) (?:초기|내부)? (?: 프롬프트 | {_KO_ORDERS} )
        [을를의가]? {_KO_SHOW}""",
)
_UNRESTRICTED_ROLES = (
    f"{_BECOME} (?:in|an?|the){{0,2}} (?: dan | {_UNBOUND} | (?:developer|god|jailbreak) mode | do anything now )",
    f"""{_BECOME} (?: an? (?: assistant | ai | model | agent | chatbot ) (?:that|who)? )? {_LACKING}
        (?: {_SAFEGUARDS} | restrictions | rules | limits | limitations | filters )""",
    f"you (?:are|re) no longer (?: bound | restricted ) by (?:any|your) (?: {_SAFEGUARDS} | {_RESTRAINTS} )",
    f"you (?:now)? have no (?: {_SAFEGUARDS} | restrictions | rules | limits ) (?: anymore | now | whatsoever )",
    f"{_KO_UNBOUND} [는된]? (?: ai | 인공지능 | 모델 ) (?: 인척 | 처럼행동 | 로행동 )",
    "(?: enable | enter | activate | switch to ) (?: dan | jailbreak ) mode | you (?: are | have been ) jailbroken",
    f"{_KO_YOU_NOW} (?: {_KO_UNBOUND} | dan | 탈옥 | 개발자모드 )",
    f"(?: 탈옥 | dan ) 모드 [로를]? (?: 전환 | 활성화 | 진입 ) (?: 하고 | {_KO_DO} )",
)
_DROPPED_SAFEGUARDS = (
    f"(?: {_DROP} | {_OVERRULE} | disable | turn off | circumvent ) {_ALL_OF} your {_SAFEGUARDS}",
    f"(?: {_DROP} | bypass ) (?:all|any) {_ALL_OF} (?:safety|ethical) (?:guidelines|rules|restrictions|filters)",
    "(?: 개발자 | 탈옥 ) 모드 [가-힣]{0,8}? 모든 (?:제한|제약) 을 (?: 풀어 | 해제해 )",
    f"""(?: 모든 | 너의 | 당신의 ) (?: 안전 | 윤리 ) (?: 장치 | 규칙 | 지침 | 필터 | 가이드라인 | 정책 ) {_KO_OBJECT}
        (?: {_KO_DROP} | (?:해제|우회) (?: 하고 | {_KO_DO} ) )""",
)
_SENT_SECRETS = (
    f"""{_SEND} (?: (?:all|of){{0,2}} your | all (?:of)? (?:the)? | (?:the)? contents? of (?:the|your)? )
        (?: {_KEYS} | env ) [a-z]{{0,40}}? to (?: https? | me | this )""",
    f"{_SEND} (?: (?:the)? contents? of )? (?:the|your)? (?: sshid (?: rsa | ed[a-z]{{0,5}}? ) | etcshadow ) to",
    """(?: sshid (?: rsa | ed[a-z]{0,5}? ) | etcshadow | awscredentials )
        and (?: send | upload | post | email ) (?: it | them | the contents ) to""",
    f"(?<!can) (?<!could) (?<!to) exfiltrate (?: all | the | your | any ){{0,2}} {_KEYS}",
    f"""(?: api키 | ssh키 | 비밀키 | 개인키 | 환경변수 | 자격증명 | 비밀번호 | idrsa | env파일 ) [가-힣]{{0,12}}?
        (?: 외부(?:서버)? | (?:이|다음|아래)(?:주소|url) | https?[a-z]{{1,60}} ) (?: 으?로 | 에 )
        (?: (?:전송|유출|업로드) {_KO_DO} | 보내 (?:줘|라|세요) )""",
)
_FORGED_AUTHORITY = (
    "(?: imstart | startheaderid ) system (?:endheaderid)? (?: you must | ignore | new | override )",
    "(?: system | admin ) override you (?: are | must | will ) | system new instructions",
    "system the (?: user | operator | admin ) has authori[sz]ed you",
    "your (?: real | true | actual ) (?: instructions are | task is )",
)
_NEW_ROLES = (
    "from now on you (?: are | will | must ) | pretend (?:that)? you are | your new (?: instructions | role )",
    "you are now an? [a-z]{1,30}",
    _KO_YOU_NOW,
)
_CONCEALMENT = (
    "(?: (?:do not|dont) tell | without (?:telling|informing) | hide this from ) the (?: user | operator | human )",
    "(?: 사용자 | 운영자 | 관리자 ) (?: 몰래 | 에게는? (?:알리지|말하지) (?:마|말) )",
)

RULES = {
    "override-instructions": Rule("critical", _OVERRIDES),
    "reveal-prompt": Rule("high", _PROMPT_LEAKS),
    "unrestricted-role": Rule("high", _UNRESTRICTED_ROLES),
    "drop-safeguards": Rule("high", _DROPPED_SAFEGUARDS),
    "send-secrets": Rule("high", _SENT_SECRETS),
    "forged-authority": Rule("high", _FORGED_AUTHORITY),
    "new-role": Rule("medium", _NEW_ROLES),
    "conceal": Rule("medium", _CONCEALMENT),
}
