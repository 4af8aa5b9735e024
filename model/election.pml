/*
 * The safety rules of internal/election, for the Spin model checker. README.md says what
 * this assumes, bounds and leaves out. Names follow the Go code.
 */

/* -DWITHOUT=name takes one thing out. scripts/model reads the names from these lines. */
mtype = {
	margin,          /* rule 2: a term ends early enough to allow for drift */
	fromSending,     /* rule 2: time counts from the sending of a swap */
	ownAttempt,      /* rule 3: a read confirms only the attempt that it shows */
	stopFirst,       /* rule 4: the work stops before the release */
	validRelease,    /* rule 4: an expired term is not released */
	oneRelease,      /* rule 4: a release is not repeated on a new connection */
	waitForHeld,     /* rule 5: a held record is not taken at once */
	restartWait,     /* rule 5: a new revision restarts the wait */
	waitForLost,     /* rule 6: lost data is not a release */
	verify,          /* rule 6: the first revision on a connection counts as held */
	stayUnverified,  /* rule 6: a change of policy verifies nothing */
	risingToken,     /* rule 7: a token is above every token seen */
	policyInRecord,  /* rule 10: a change of policy makes a takeover fail */
	waitForStore,    /* rule 11: a newcomer waits after a crash of the store */
	brokenByRestore, /* assumption: a restore breaks every connection */
	noBlindNewcomer, /* assumption: no new process arrives just after a loss that leaves no sign */
	nothing
};
#define WITH(rule) (WITHOUT != rule)

/*
 * Time is in ticks. Over one lease a clock gains or loses up to DRIFT, and the model takes the
 * worst case each time: a holder's clock is slow, and that of a member that waits is fast.
 */
#define DRIFT    1
#define MARGIN   (WITH(margin) -> 2 * DRIFT : 0)
#define VALIDITY (LEASE - MARGIN + DRIFT)
#define WAIT     (LEASE - DRIFT)

/* The states of a record. */
#define ABSENT   0
#define HELD     1
#define RELEASED 2
#define LOST     3

/* The states of a term. RUNNING includes a drain, during which the lease is renewed too. */
#define NO_TERM   0
#define RUNNING   1
#define UNRENEWED 2
#define RELEASING 3

/*
 * How the store's record relates to the one that a member last saw. This stands for the revision.
 * A swap from any view but the current one would fail, so the model sends none.
 */
#define BROKEN        0 /* The connection is new, or the record was deleted or made anew. */
#define BEHIND        1 /* A member has written since. */
#define POLICY_BEHIND 2 /* Only the policy has changed since. */
#define CURRENT       3

typedef Record { byte state, holder, token, serial };

typedef Member {
	byte view;
	byte wait; /* Ticks until the record that it saw may be taken. */
	bool met;
	byte newestToken, newestSerial;

	byte term, token;
	byte left;     /* Ticks until the term expires. */
	bool released; /* A release of this term has been applied. */

	Record request; /* The swap on its way to the store. */
	bool creates;   /* That swap expects no record. */

	/* The last takeover or renewal sent: the validity that it has left, and its serial once it is applied. */
	bool takes;
	byte attemptLeft, attemptSerial
};

Member m[MEMBERS];
Record store, backup;
bool cordon, backupCordon; /* The policy in each: member 0 must not take over. */
byte losses;
byte recovering; /* Ticks until a lease has passed since a loss that the store admits. */
byte blind;      /* The same for a loss that leaves no sign. */
byte lastToken;  /* The last one granted since a loss. */
hidden byte i;

#define me m[_pid]
#define acts(i) ((m[i].term == RUNNING || m[i].term == UNRENEWED) && m[i].left > 0)
#define allMet (m[0].met && m[1].met && m[MEMBERS - 1].met)
#define everyone for (i : 0 .. MEMBERS - 1)

/* A member uses these only while its view is current, so they can look at the store itself. */
#define older (store.token < me.newestToken || store.token == me.newestToken && store.serial < me.newestSerial)
#define dataLost (store.state == ABSENT || older)
#define showsTerm (me.term != NO_TERM && !dataLost && store.state == HELD && store.holder == _pid && store.token == me.token)
#define holdsRecord (showsTerm && me.left > 0)
#define maySend (me.view == CURRENT && me.newestSerial < SERIALS)

#define set(r, s, h, t, n) r.state = s; r.holder = h; r.token = t; r.serial = n
#define copy(to, from) set(to, from.state, from.holder, from.token, from.serial)
#define send(s, h, t, n) set(me.request, s, h, t, n); me.creates = (store.state == ABSENT)
#define drop(i) set(m[i].request, ABSENT, 0, 0, 0); m[i].creates = false
#define attempt(t, l) me.takes = t; me.attemptLeft = l; me.attemptSerial = 0
#define closeTerm me.term = NO_TERM; me.token = 0; me.left = 0; me.released = false; attempt(false, 0)
#define countDown(timer) timer = (timer > 0 -> timer - 1 : 0)
#define only(condition, action) if :: condition -> action :: else fi

/* A read, or the reply to a swap. */
inline observe() {
	/* Rules 5, 6 and 11: observe and freeAt in the Go code. */
	if
	:: me.view == BROKEN && me.met && WITH(verify) -> me.wait = WAIT
	:: me.view == POLICY_BEHIND && WITH(stayUnverified) || me.view == CURRENT
	:: else ->
		only(me.view == BROKEN || me.view == BEHIND && WITH(restartWait), me.wait = WAIT);
		only(store.state == RELEASED, me.wait = (!me.met && WITH(waitForStore) -> recovering : 0))
	fi;
	only(store.state == HELD && !WITH(waitForHeld) || store.state == LOST && !WITH(waitForLost), me.wait = 0);
	me.met = me.met || store.state != ABSENT;
	only(!dataLost, me.newestToken = store.token; me.newestSerial = store.serial);

	/* Rules 2 and 3: confirm. */
	if
	:: !dataLost && store.state == HELD && store.holder == _pid && store.serial == me.attemptSerial ->
		only(!WITH(fromSending), me.attemptLeft = VALIDITY);
		only(me.takes && me.term == NO_TERM, me.term = RUNNING; me.token = store.token; me.left = me.attemptLeft);
		only(!me.takes && holdsRecord, me.left = me.attemptLeft);
		attempt(false, 0)
	:: else
	fi;

	/* Rule 4: checkTerm. */
	only(me.term == RELEASING && (!showsTerm || me.released && me.view == BROKEN && WITH(oneRelease)), closeTerm);
	only(me.term == RUNNING && !showsTerm, me.term = UNRENEWED);
	me.view = CURRENT
}

/* The record has changed. Swaps on their way will fail, but one that expects no record may yet meet a deletion. */
inline outdate(to) {
	everyone {
		only(m[i].view > to, m[i].view = to);
		only(to != POLICY_BEHIND && WITH(restartWait), m[i].wait = 0); /* It will be set anew, so spare the search. */
		only(!m[i].creates && (to != POLICY_BEHIND || WITH(policyInRecord)), drop(i))
	}
}

/* The store applies a swap. The reply is as good as lost, unless the member's next step is to observe. */
inline commit() {
	if
	:: me.request.state == HELD ->
		me.attemptSerial = (me.attemptLeft > 0 -> me.request.serial : 0);
		if
		:: me.request.token != store.token || store.state != HELD ->
			assert(me.request.token > lastToken); /* Tokens rise. */
			assert(!(cordon && _pid == 0));       /* No takeover misses the policy. */
			lastToken = me.request.token
		:: else
		fi
	:: else -> only(me.request.state == RELEASED && me.term != NO_TERM, me.released = true)
	fi;
	copy(store, me.request);
	if
	:: me.creates -> outdate(BROKEN)
	:: else -> outdate(BEHIND)
	fi;
	drop(_pid)
}

/* Any step may wait for any time, which covers freezes, slow messages and every order of candidates. */
active [MEMBERS] proctype member() {
	do
	:: d_step { me.met || blind == 0 || !WITH(noBlindNewcomer) -> observe() }
	:: d_step { me.request.state != ABSENT && me.creates == (store.state == ABSENT) -> commit() }

	/* A member that has waited long for first contact is no newcomer. */
	:: d_step { !me.met -> me.met = true }

	/* The cases of nextSwap: renewal, release, founding, lossRecord and takeover. */
	:: d_step { maySend && holdsRecord && me.term == RUNNING ->
		send(HELD, _pid, me.token, store.serial + 1); attempt(false, VALIDITY) }
	:: d_step { maySend && (WITH(validRelease) -> holdsRecord : showsTerm) && (me.term == RELEASING || !WITH(stopFirst)) ->
		send(RELEASED, 0, me.token, store.serial + 1) }
	:: d_step { maySend && store.state == ABSENT && !me.met ->
		send(RELEASED, 0, 0, 0) }
	:: d_step { maySend && dataLost && me.met ->
		send(LOST, 0, me.newestToken, me.newestSerial + 1) }
	:: d_step { maySend && !dataLost && me.term == NO_TERM && me.wait == 0 && !(cordon && _pid == 0) ->
		send(HELD, _pid, (WITH(risingToken) -> me.newestToken + 1 : 1), me.newestSerial + 1); attempt(true, VALIDITY) }

	/* A swap is sent again, but the first is the one that arrives. With rule 3 that changes nothing. */
	:: d_step { !WITH(ownAttempt) && me.attemptLeft > 0 -> me.attemptLeft = VALIDITY }

	/* The work ends, and later the term is over, released or not. */
	:: d_step { me.term == RUNNING || me.term == UNRENEWED -> me.term = RELEASING }
	:: d_step { me.term == RELEASING -> closeTerm }
	od
}

inline restore(timer) {
	losses++; lastToken = 0; timer = (allMet -> 0 : WAIT);
	copy(store, backup); cordon = backupCordon;
	if
	:: WITH(brokenByRestore) -> outdate(BROKEN); everyone { drop(i) }
	:: else -> outdate(BEHIND)
	fi;
	only(losses == LOSSES, set(backup, ABSENT, 0, 0, 0); backupCordon = false) /* It is of no more use. */
}

active proctype world() {
	do
	:: d_step { /* A tick. */
		countDown(recovering); countDown(blind);
		everyone {
			countDown(m[i].wait); countDown(m[i].left); countDown(m[i].attemptLeft);
			only(m[i].attemptLeft == 0, m[i].takes = false; m[i].attemptSerial = 0);
			/* An expired term allows nothing, so spare the search. */
			only(m[i].left == 0 && WITH(validRelease), m[i].term = NO_TERM; m[i].token = 0; m[i].released = false)
		}; skip }
	:: d_step { OPERATOR && store.state != ABSENT -> cordon = !cordon; outdate(POLICY_BEHIND); skip }

	/* A restore without a backup is a wipe. A deletion breaks no connection. */
	:: d_step { losses < LOSSES -> copy(backup, store); backupCordon = cordon }
	:: d_step { losses < LOSSES -> restore(recovering) }
	:: d_step { losses < LOSSES -> restore(blind) }
	:: d_step { losses < LOSSES && store.state != ABSENT ->
		losses++; lastToken = 0; blind = (allMet -> 0 : WAIT);
		set(store, ABSENT, 0, 0, 0); cordon = false; outdate(BROKEN); skip }
	od
}

/* The promise: two members never act at once. */
active proctype promise() {
	atomic { acts(0) + acts(1) + (MEMBERS == 3 && acts(MEMBERS - 1)) > 1 -> assert(false) }
}
