package store

import (
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/quern-queue/quern"
)

// The servers' error numbers that Quern tells apart.
const (
	erRecordChanged    = 1020
	erDatabaseDenied   = 1044
	erAccessDenied     = 1045
	erNoDatabase       = 1046
	erUnknownDatabase  = 1049
	erUnknownColumn    = 1054
	erTableDenied      = 1142
	erColumnDenied     = 1143
	erNoTable          = 1146
	erPacketTooLarge   = 1153
	erUnknownVariable  = 1193
	erLockWaitTimeout  = 1205
	erDeadlock         = 1213
	erReadOnlyOption   = 1290
	erNoSavepoint      = 1305
	erBrokenView       = 1356
	erStatementBinlog  = 1665
	erPasswordlessDeny = 1698
	erReadOnlyTx       = 1792
	erReadOnlyMode     = 1836
)

// erBadSetting lists what else the SET with which the driver applies a DSN's options can fail with.
var erBadSetting = []uint16{1064, 1115, 1229, 1231, 1232, 1238, 1253, 1273, 1298}

var errsOfLogin = []error{mysql.ErrNoTLS, mysql.ErrCleartextPassword, mysql.ErrNativePassword, mysql.ErrOldPassword, mysql.ErrUnknownPlugin}

// mistake marks an error that waiting cannot mend.
type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// IsMistake reports whether err needs a person: a wrong password, a missing table, a server that cannot run Quern.
func IsMistake(err error) bool { return errors.As(err, new(mistake)) }

// txLost marks an error that took its whole transaction with it, as a deadlock or a lost connection does.
type txLost struct{ error }

func (t txLost) Unwrap() error { return t.error }

// IsTxLost reports whether the transaction in which err came is gone, so that nothing more may be done in it.
func IsTxLost(err error) bool { return errors.As(err, new(txLost)) }

// IsRefusal reports whether the server answered a statement with an error that is about the statement, so that it
// surely had no effect and another statement may well succeed.
func IsRefusal(err error) bool {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return errors.Is(err, quern.ErrInvalid) || errors.Is(err, mysql.ErrPktTooLarge) || errors.Is(err, ErrKeyBusy)
	}
	// Classes 08 and 70 are about the connection, and HY covers all that can ail a server, except a failed CHECK.
	const erCheckViolated, erTooManyOfUser, erUserLimit = 3819, 1203, 1226
	if isAny(err, erTooManyOfUser, erUserLimit) {
		return false
	}
	return !slices.Contains([]string{"08", "70", "HY", "40"}, string(refusal.SQLState[:2])) || refusal.Number == erCheckViolated
}

// IsLockTimeout reports whether a statement gave up waiting for a lock.
func IsLockTimeout(err error) bool { return isAny(err, erLockWaitTimeout) }

func isReadOnly(err error) bool { return isAny(err, erReadOnlyOption, erReadOnlyTx, erReadOnlyMode) }

func isAny(err error, numbers ...uint16) bool {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, refusal.Number)
}

// Explain adds the cause and the cure to an error from one of Quern's statements.
func Explain(err error) error {
	if err == nil || IsMistake(err) {
		return err
	}
	dial, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isAny(err, erAccessDenied, erPasswordlessDeny):
		return mistake{fmt.Errorf("the server refused the login: check the user and password in the DSN (%w)", err)}
	case isAny(err, erNoDatabase, erUnknownDatabase):
		return mistake{fmt.Errorf("the database does not exist: create it, or correct its name in the DSN (%w)", err)}
	case isAny(err, erDatabaseDenied, erTableDenied, erColumnDenied):
		return mistake{fmt.Errorf("the account lacks a privilege: grant it, or correct the DSN (%w)", err)}
	case isAny(err, erNoTable):
		return mistake{fmt.Errorf(`%w: a table does not exist: run "quern migrate" (%w)`, quern.ErrSchema, err)}
	case isAny(err, erUnknownColumn):
		return mistake{fmt.Errorf(`%w: a table is out of date or not Quern's: run "quern migrate" (%w)`, quern.ErrSchema, err)}
	case isAny(err, erStatementBinlog):
		return mistake{fmt.Errorf("%w (%w)", errStatementBinlog, err)}
	case isAny(err, erUnknownVariable):
		return mistake{fmt.Errorf("the server refused an option of the DSN: remove it, since it is neither the Go driver's nor a session variable (%w)", err)}
	case isAny(err, erBadSetting...):
		// The server's message would quote the option's value, which may be a password under another name.
		refusal, _ := errors.AsType[*mysql.MySQLError](err)
		return mistake{fmt.Errorf("the server refused an option of the DSN (error %d): each must be the Go driver's, or a session variable with a valid value", refusal.Number)}
	case errors.As(err, new(*tls.CertificateVerificationError)), slices.ContainsFunc(errsOfLogin, func(e error) bool { return errors.Is(err, e) }):
		return mistake{fmt.Errorf("the DSN's options for TLS or for the login do not suit the server: correct them (%w)", err)}
	case errors.Is(err, mysql.ErrPktTooLarge):
		return fmt.Errorf("a statement is too large for the driver: raise maxAllowedPacket in the DSN (%w)", err)
	case isAny(err, erPacketTooLarge):
		return fmt.Errorf("a statement is too large for the server: raise its max_allowed_packet (%w)", err)
	case isNetwork && dial.Op == "dial":
		return fmt.Errorf("cannot reach the server: start it, or correct the address in the DSN (%w)", err)
	case errors.Is(err, driver.ErrBadConn):
		return fmt.Errorf("the connection was lost, or the server is read-only (%w)", err)
	case errors.Is(err, mysql.ErrInvalidConn):
		return fmt.Errorf("the connection was lost before the server answered (%w)", err)
	}
	return err
}
