package finding

// ID names a kind of finding. Pipelines filter on it, so it must not change.
type ID string

// The IDs. docs/drop-in.md describes each.
const (
	BadArgument    ID = "bad-argument"
	UnreadableFile ID = "unreadable-file"
	WrongFile      ID = "wrong-file"
	WrongType      ID = "wrong-type"
	InvalidValue   ID = "invalid-value"
	LockedGate     ID = "locked-gate"
	NoUsableFamily ID = "no-usable-family"

	VoidedFlag     ID = "voided-flag"
	RepeatedFlag   ID = "repeated-flag"
	RemovedFlag    ID = "removed-flag"
	DeprecatedFlag ID = "deprecated-flag"
	UnknownKey     ID = "unknown-key"
	MiscasedKey    ID = "miscased-key"
	MisplacedKey   ID = "misplaced-key"
	RepeatedKey    ID = "repeated-key"
	RemovedKey     ID = "removed-key"
	ExtraDocument  ID = "extra-document"
	UnreadSetting  ID = "unread-setting"
	NoEffect       ID = "no-effect"
	UnknownGate    ID = "unknown-gate"
	RemovedGate    ID = "removed-gate"
	IdleGate       ID = "idle-gate"
	NullGate       ID = "null-gate"
	AdjustedValue  ID = "adjusted-value"
	NoLoopback     ID = "no-loopback"
	DeprecatedMode ID = "deprecated-mode"
	StricterLocal  ID = "stricter-local"
	WrongFamily    ID = "wrong-family"
	OpenNodePorts  ID = "open-nodeports"

	Redundant   ID = "redundant"
	DefaultMode ID = "default-mode"
)

// Severities holds every ID.
var Severities = map[ID]Severity{
	BadArgument: Error, UnreadableFile: Error, WrongFile: Error, WrongType: Error, InvalidValue: Error,
	LockedGate: Error, NoUsableFamily: Error,

	VoidedFlag: Warning, RepeatedFlag: Warning, RemovedFlag: Warning, DeprecatedFlag: Warning,
	UnknownKey: Warning, MiscasedKey: Warning, MisplacedKey: Warning, RepeatedKey: Warning, RemovedKey: Warning,
	ExtraDocument: Warning, UnreadSetting: Warning, NoEffect: Warning,
	UnknownGate: Warning, RemovedGate: Warning, IdleGate: Warning, NullGate: Warning,
	AdjustedValue: Warning, NoLoopback: Warning, DeprecatedMode: Warning, StricterLocal: Warning, WrongFamily: Warning, OpenNodePorts: Warning,

	Redundant: Note, DefaultMode: Note,
}
