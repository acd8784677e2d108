"""The keys and tokens that can be told by their form alone, in RE2 syntax.

Most are those of the Betterleaks and Veles rule sets, as Kingfisher ships them. A test holds this table to that
catalog, and fails when a new release of it has a format that is neither here nor left out for a reason.
"""

_ALNUM, _URL_SAFE, _BASE64, _HEX = "[A-Za-z0-9]", "[A-Za-z0-9_-]", "[A-Za-z0-9+/]", "[a-fA-F0-9]"

# What follows, and the prefixes that it follows. Prefixes share a few lengths, which keeps the search small.
_PREFIXES = {
    f"{_ALNUM}{{16,}}": "[sr]k_(?:live|test|prod)_ sm_[aps]at_",
    f"{_ALNUM}{{20,}}": "AIK_(?:CI|SECRET)_ AstraCS: unkey_ ucat_ samsara_api_ PMAT- rnd_",
    f"{_ALNUM}{{30,}}": (
        r"p8e- apify_api_ (?i:clojars_) cf[ua]t_ csa_ csk- dd[op]_ cog_ do[opr]_v1_ dp\.pt\. gsk_ api_org_ ico- ion_ "
        r"s-s4t2(?:ud|af)- lin_api_ llx- mlsn\. napi_ ntn_ nyk_ os_v2_(?:app|org)_ pplx- pnu_ pul- ramp_sec_ rdme_ "
        r"rpa_ r8_ rootly_ rubygems_ sntryu_ shippo_(?:live|test)_ shp(?:at|ca|pa|ss)_ waka_ xnd_production_ bkua_ "
        r"AGE-SECRET-KEY-1 packagist_(?:ort|out|acs)_ glptt-"
    ),
    f"{_ALNUM}{{54,}}": "AKCp cmVmd EZ[AT]K",
    f"{_HEX}{{32,}}(?:-\\d)?": "dapi",
    f"{_URL_SAFE}{{20,}}": (
        r"gl(?:dt|ffct|ft|imt|agent|oas|soat|cbt)- GR1348941 dckr_[op]at_ sq0(?:atp|csp)- tskey-(?:api|auth|client)- "
        r"aact_(?:prod|hmlg)_ vtwn_ api_live(?:_ca|_us)?\."
    ),
    f"{_URL_SAFE}{{30,}}": "sb_secret_ figd_ CCIP(?:AT|RJ)_ CCDB1_ lsv2_(?:pt|sk)_ glsa_ PMAK-",
    f"{_URL_SAFE}{{40,}}": (
        r"tga_ "  # tracegrade's tokens for approvers
        r"bk(?:aa|aj|ar|ct|pt|pat|ps)_ cnvca SWMTKN-1- AQ\.Ab8RN6 HRKU- mergify_application_key_ "
        r"mercury_production_ mdb_sa_sk_ sha256~ pdl_live_apikey_ polar_(?:at|oat|pat)_ phx_ tk-us- sgp_ xkeysib- sbp_ "
        r"pypi-AgEIcHlwaS5vcmc tgp_v1_ vc[aikpr]_ zpka_"
    ),
    f"{_URL_SAFE}{{60,}}": r"essu_ sk-api- nvapi- pcsk_ hv[bs]\. wandb_v1_ xai-",
    f"{_BASE64}{{32,}}=*": "whsec_ SWMKEY-1- glc_ eyJrIjoi ops_eyJ ABSKQmVkcm9ja",
    f"{_BASE64}{{80,}}=*": "apk_(?:user_)?",
    r"[\w+/=]{28,}": "BBDC- bedrock-api-key-",
    r"[\w.=-]{31,}[\w=-]": (
        r"ya29\. pscale_(?:tkn|oauth|pw)_ A[TC][AT]TT3x wrka(?:[a-z]{2})?-eyJ duffel_(?:test|live)_ fio-u-"
    ),
}
_OTHER_FORMS = (
    r"A3-[A-Z0-9]{6}-[A-Z0-9]{6}-?[A-Z0-9]{5}(?:-[A-Z0-9]{5}){3}",
    rf"pat{_ALNUM}{{14}}\.{_HEX}{{64}}",
    rf"v1\.0-{_HEX}{{24}}-{_HEX}{{64,}}",
    rf"dt0c01\.{_ALNUM}{{24}}\.{_ALNUM}{{64}}",
    r"(?:sc|ext|scauth|authress)_[a-z0-9]{5,30}\.[a-z0-9]{4,6}\.acc[_-][a-z0-9-]{10,32}\.[\w+/=-]{30,}",
    rf"[ps]at\.{_URL_SAFE}{{22}}\.{_HEX}{{24}}\.{_ALNUM}{{20}}",
    r"atlasv1\.[\w=-]{60,}",
    rf"SK{_HEX}{{32}}\b",
    r"sk_car_\w{20,}",
    rf"eyJtaXJv{_URL_SAFE}{{30,}}",
    r"FLWSECK_TEST-[A-Za-z0-9-]{12,}",
    r"FlyV1 [\w=,/+-]{40,}",
    rf"glrt-{_URL_SAFE}{{20,}}(?:\.[a-z0-9]{{9}})?",
    r"re_[1-9A-HJ-NP-Za-km-z]{8}_[1-9A-HJ-NP-Za-km-z]{24}\b",
    r"sntrys_eyJ[\w+/=]{40,}",
    r"xapp-\d+-[A-Za-z0-9]+-\d+-[A-Za-z0-9]+",
    r"xox[cdo]-[\w%+/-]{30,}=*",
)

KEY_FORMATS = r"\b(?:{})".format(
    "|".join([*(f"(?:{'|'.join(prefixes.split())}){rest}" for rest, prefixes in _PREFIXES.items()), *_OTHER_FORMS])
)
