package finding

// ID names a kind of finding. Pipelines filter on it, so it must not change.
type ID string

// Severities gives the severity of every ID.
var Severities = map[ID]Severity{}

func define(id ID, s Severity) ID {
	Severities[id] = s
	return id
}

// The IDs. docs/reference/drop-in.md describes each.
var (
	BadArgument    = define("bad-argument", Error)
	UnreadableFile = define("unreadable-file", Error)
	WrongFile      = define("wrong-file", Error)
	WrongType      = define("wrong-type", Error)
	InvalidValue   = define("invalid-value", Error)
	LockedGate     = define("locked-gate", Error)
	NoUsableFamily = define("no-usable-family", Error)

	VoidedFlag     = define("voided-flag", Warning)
	RepeatedFlag   = define("repeated-flag", Warning)
	RemovedFlag    = define("removed-flag", Warning)
	DeprecatedFlag = define("deprecated-flag", Warning)
	UnknownKey     = define("unknown-key", Warning)
	MiscasedKey    = define("miscased-key", Warning)
	MisplacedKey   = define("misplaced-key", Warning)
	RepeatedKey    = define("repeated-key", Warning)
	RemovedKey     = define("removed-key", Warning)
	ExtraDocument  = define("extra-document", Warning)
	UnreadSetting  = define("unread-setting", Warning)
	NoEffect       = define("no-effect", Warning)
	UnknownGate    = define("unknown-gate", Warning)
	RemovedGate    = define("removed-gate", Warning)
	IdleGate       = define("idle-gate", Warning)
	NullGate       = define("null-gate", Warning)
	AdjustedValue  = define("adjusted-value", Warning)
	NoLoopback     = define("no-loopback", Warning)
	DeprecatedMode = define("deprecated-mode", Warning)
	StricterLocal  = define("stricter-local", Warning)
	WrongFamily    = define("wrong-family", Warning)
	OpenNodePorts  = define("open-nodeports", Warning)

	Redundant   = define("redundant", Note)
	DefaultMode = define("default-mode", Note)
)

// The IDs that only migration-lint gives. docs/reference/migration-lint.md describes each.
var (
	UnknownArguments = define("unknown-arguments", Error)
	Inexpressible    = define("inexpressible", Error)
	APIServerOnIPVS  = define("api-server-on-ipvs", Error)

	LostSetting        = define("lost-setting", Warning)
	ChangedLoopback    = define("changed-loopback", Warning)
	ChangedCredentials = define("changed-credentials", Warning)
	OpenExternalIPs    = define("open-external-ips", Warning)
	SharedIPVS         = define("shared-ipvs", Warning)
	UnboundAddresses   = define("unbound-addresses", Warning)
	IPVSDrain          = define("ipvs-drain", Warning)
	IPVSLimits         = define("ipvs-limits", Warning)
	OpenSourceRanges   = define("open-source-ranges", Warning)
	UnenforcedRanges   = define("unenforced-source-ranges", Warning)
	ImageNeeds         = define("image-needs", Warning)
	CleanupStep        = define("cleanup-step", Warning)
	ManualEdit         = define("manual-edit", Warning)
	TakeBack           = define("take-back", Warning)
	CutCommand         = define("cut-command", Warning)
	EditedFile         = define("edited-file", Warning)
	MixedPods          = define("mixed-pods", Warning)

	CarriedSettings  = define("carried-settings", Note)
	KeptNodePorts    = define("kept-nodeports", Note)
	KeptExternalIPs  = define("kept-external-ips", Note)
	HostFirewall     = define("host-firewall", Note)
	ClosedFamily     = define("closed-family", Note)
	ChangedBackend   = define("changed-backend", Note)
	ChangedBalancing = define("changed-balancing", Note)
	ChangedServing   = define("changed-serving", Note)
	AffinityReset    = define("affinity-reset", Note)
	NoDetector       = define("no-detector", Note)
	ZeroIsDefault    = define("zero-is-default", Note)
	PerNodeValue     = define("per-node-value", Note)
	UnresolvedValue  = define("unresolved-value", Note)
	FromEnvironment  = define("from-environment", Note)
	InitStep         = define("init-step", Note)
	RedirectedLog    = define("redirected-log", Note)
	Managed          = define("managed", Note)
	PartialView      = define("partial-view", Note)
	SwitchedOff      = define("switched-off", Note)
	AlreadyModern    = define("already-modern", Note)
)
