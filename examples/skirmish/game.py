"""Skirmish: two teams of knights, rogues and rangers fight each other, and the town's monsters."""

import time

import numpy as np

from hordegrid.server import Game, JobError, Player, World

RED, BLUE = 1, 2
TEAMS = {"red": RED, "blue": BLUE}
BASES = {RED: "red_base", BLUE: "blue_base"}
KNIGHT, ROGUE, RANGER = 1, 2, 3
ROLES = {"knight": KNIGHT, "rogue": ROGUE, "ranger": RANGER}
CLASSES = {
    KNIGHT: (450, ["cleave", "bash"]),
    ROGUE: (250, ["stab", "dash"]),
    RANGER: (300, ["bow"]),
}
PLAYER = -1
PARTY_SIZE = 5
VANISH_ENERGY = 60
ENERGY_PER_S = 10
PICKUP_M = 2
SLAM_M = 7
CHOOSING_S = 2
DAILY_GOLD = 25
# Periodic work takes turns, on ticks that do not broadcast.
LOOT_TICK, RECOVERY_TICK, HOUNDS_TICK, PHASES_TICK = 2, 5, 8, 11

game = Game()
game.field("role")
game.field("phase")
game.field("master", holds="id")
game.field("energy", holds="float", seen_by="team")
game.field("gold", seen_by="owner")
game.field("worth", seen_by="server")  # of a coin: nobody knows until it is picked up
game.button("special")  # a knight blocks while it is down, and a rogue vanishes
SMOKE, PHASE, SLAM = game.event("smoke"), game.event("phase"), game.event("slam")
gold_paid = game.counter("gold_paid", "Gold that players have been given.")
fighters = game.gauge("fighters", "Living players.", labels=["team"])


def ids_where(world: World, mask):
    columns = world.columns
    return columns["id"][mask & (columns["id"] >= 0)]


def members(world: World, team):
    return ids_where(world, (world.columns["kind"] == PLAYER) & (world.columns["team"] == team))


def pay(world: World, ids, amounts):
    np.add.at(world.columns["gold"], world.rows(ids), amounts)
    gold_paid.inc(np.sum(amounts))
    players = world.players
    for entity, gold in zip(ids, world.get(ids, "gold").tolist(), strict=True):
        if entity in players:  # One that has just left is in the columns until the tick ends.
            players[entity].data["gold"] = gold


@game.on_start
def start(world: World):
    world.state.update(joined=0, undecided={})
    world.spawn("lich", world.points_in("crypt", 1))


@game.on_resume
def tidy_up(world: World):
    """A snapshot has no players, so nobody is choosing a class, and no hound has a master."""
    world.state["undecided"] = {}
    world.despawn(ids_where(world, world.columns["master"] >= 0))


@game.on_stop
def warn(world: World):
    world.broadcast({"announcement": "The server is stopping. Your character is saved."})


@game.on_join
def greet(world: World, player: Player):
    world.set(player.id, gold=player.data.get("gold", 0))
    world.submit(today, tag=player)
    if "role" in player.data:
        enlist(world, player, player.data["role"])
    else:
        world.state["undecided"][player.id] = world.time_s + CHOOSING_S
        ask_for_role(world, player)


@game.on_reconnect
def ask_for_role(world: World, player: Player):
    if player.is_held:
        player.send({"choose": list(ROLES)})


@game.on_message
def choose(world: World, player: Player, message):
    """A client that shows a menu first says anything else, and can then take its time."""
    world.state["undecided"].pop(player.id, None)
    match message:
        case {"role": str(name), "team": str(team)} if name in ROLES and team in TEAMS:
            player.data["team"] = TEAMS[team]
            if player.is_alive:  # A change costs a life, so it is no way to heal in a fight.
                world.despawn(player.id)
            enlist(world, player, ROLES[name])
        case {"role": str(name)} if name in ROLES and player.is_held:
            enlist(world, player, ROLES[name])
        case "rules":
            player.send({"rules": describe_rules(world.scenario)})


def describe_rules(scenario):
    """The numbers that a client needs to draw health bars, cooldowns and a map."""
    middle = [scenario.world.width / 2, scenario.world.height / 2]
    return {
        "classes": {
            name: {"health": CLASSES[role][0], "attacks": CLASSES[role][1]}
            for name, role in ROLES.items()
        },
        "attacks": {
            name: {"cooldown": attack.cooldown, "range": attack.range}
            for name, attack in scenario.attacks.items()
        },
        "health": {name: kind.health for name, kind in scenario.kinds.items()},
        "places": {name: area.centre or middle for name, area in scenario.areas.items()},
        "vanish_energy": VANISH_ENERGY,
    }


@game.system
def choose_for_the_silent(world: World):
    undecided = world.state["undecided"]
    while undecided and undecided[entity := next(iter(undecided))] <= world.time_s:
        del undecided[entity]
        enlist(world, world.players[entity], KNIGHT + world.state["joined"] // 2 % 3)


def enlist(world: World, player: Player, role):
    """New players join the teams in turn. One that has played before enters where it left."""
    team = player.data.setdefault("team", RED + world.state["joined"] % 2)
    world.state["joined"] += "role" not in player.data
    player.data["role"] = role
    player.max_health, player.attacks = CLASSES[role]
    player.home = world.points_in(BASES[team], 1)
    world.set_team(player.id, team)
    world.set(player.id, role=role)
    if player.is_held:
        player.enter(player.data.pop("place", None))


@game.on_respawn
def muster(world: World, player: Player):
    player.track(members(world, player.data["team"])[-PARTY_SIZE:])
    world.set(player.id, energy=100)
    world.show(player.id)


@game.on_leave
def remember_place(world: World, player: Player):
    world.state["undecided"].pop(player.id, None)
    if player.is_alive:
        player.data["place"] = world.positions(player.id)[0].tolist()


def today():
    """The clock is outside the world. As a job's result it is recorded, so a replay has it too."""
    return time.strftime("%F", time.gmtime())


@game.on_result
def pay_daily_gold(world: World, player: Player, date):
    is_new_day = not isinstance(date, JobError) and date != player.data.get("paid_on")
    if is_new_day and player.id in world.players:
        player.data["paid_on"] = date
        pay(world, [player.id], DAILY_GOLD)


@game.command("reward")
def reward(world: World, body):
    """POST /v1/game/reward, with {"team": 1, "gold": 100}."""
    team, gold = members(world, body["team"]), body["gold"]
    if not (isinstance(gold, int) and 0 < gold <= 1_000_000):
        raise ValueError("gold must be from 1 to 1,000,000")
    pay(world, team, np.full(len(team), gold))
    return {"players": len(team)}


@game.on_hits
def shape_hits(world: World, hits):
    """Shields halve damage, a stab from hiding triples it, and any hit ends stealth."""
    inputs = world.inputs
    blocking = inputs["id"][inputs["special"] & (world.get(inputs["id"], "role") == KNIGHT)]
    is_ambush = world.get(hits["attacker"], "is_hidden", default=False)
    hits["damage"][is_ambush] *= 3
    hits["damage"][np.isin(hits["id"], blocking)] //= 2
    world.show(np.concatenate([hits["id"], hits["attacker"][is_ambush]]))
    world.stun(hits["id"][hits["attack"] == world.attack("bash")], 1.5)
    world.scale_speed(hits["id"][hits["attack"] == world.attack("frost")], 0.5, 2)


@game.system
def vanish(world: World):
    if len(pressed := world.pressed("special")):
        energy = world.get(pressed, "energy")
        is_able = (world.get(pressed, "role") == ROGUE) & (energy >= VANISH_ENERGY)
        rogues = pressed[is_able]
        world.emit(SMOKE, world.positions(rogues), source=rogues)
        world.set(rogues, energy=energy[is_able] - VANISH_ENERGY)
        world.hide(rogues)


@game.system
def recover(world: World):
    if world.every(1, RECOVERY_TICK):
        players = ids_where(world, world.columns["kind"] == PLAYER)
        world.set(players, energy=np.minimum(world.get(players, "energy") + ENERGY_PER_S, 100))
        world.heal(players, 5)
        for team in BASES:
            fighters.labels(team).set(len(members(world, team)))


@game.system
def keep_hounds(world: World):
    """Each ranger has a hound. One that has died, or been left far behind, is replaced."""
    if not world.every(5, HOUNDS_TICK):
        return
    hounds = ids_where(world, world.columns["kind"] == world.kind("hound"))
    masters = world.get(hounds, "master")
    is_kept = world.is_alive(masters)
    gaps = world.positions(hounds[is_kept]) - world.positions(masters[is_kept])
    is_kept[is_kept] = np.hypot(*gaps.T) < 60
    world.despawn(hounds[~is_kept])
    rangers = np.setdiff1d(ids_where(world, world.columns["role"] == RANGER), masters[is_kept])
    world.follow(world.spawn("hound", world.positions(rangers), master=rangers), rangers)


@game.system
def drop_loot(world: World):
    """What a player kills drops a coin, and the killer's team hears of a fallen enemy."""
    deaths = world.deaths
    is_earned = world.get(deaths["killer"], "role", default=0) > 0
    if not is_earned.any():
        return
    xy = np.column_stack([deaths["x"], deaths["y"]])[is_earned]
    jackpots = 1000 * (deaths["kind"][is_earned] == world.kind("lich"))
    world.spawn("coin", xy, worth=world.random.integers(1, 10, len(xy)) + jackpots)
    scorers = world.get(deaths["killer"][is_earned & (deaths["kind"] == PLAYER)], "team")
    for team in np.intersect1d(scorers, [RED, BLUE]).tolist():
        world.broadcast({"kills": int((scorers == team).sum())}, to=members(world, team))


@game.system
def pick_up_loot(world: World):
    if not world.every(0.2, LOOT_TICK):
        return
    is_player = world.columns["kind"] == PLAYER
    coins = ids_where(world, world.columns["kind"] == world.kind("coin"))
    finders = world.nearest(world.positions(coins), PICKUP_M, where=is_player)
    coins, finders = coins[finders >= 0], finders[finders >= 0]
    if len(coins):
        pay(world, finders, world.get(coins, "worth"))
        world.despawn(coins)


@game.system
def advance_phases(world: World):
    """A lich starts to slam when it has lost a third of its health, and to shoot at two thirds."""
    if not world.every(0.5, PHASES_TICK):
        return
    liches = ids_where(world, world.columns["kind"] == world.kind("lich"))
    phases = 3 - (3 * world.get(liches, "health") - 1) // world.scenario.kinds["lich"].health
    is_new = phases > world.get(liches, "phase")
    world.set(liches[is_new], phase=phases[is_new])
    world.emit(PHASE, world.positions(liches[is_new]), phases[is_new])


@game.node("slam")
def slam(world: World, liches):
    centres = world.positions(liches)
    offsets, near = world.grid.query_radius_batch(centres, SLAM_M)
    sources, origins = np.repeat(liches, np.diff(offsets)), np.repeat(centres, np.diff(offsets), 0)
    is_hit = world.are_foes(near, sources) & world.can_see(origins, world.positions(near))
    victims = near[is_hit]
    world.damage(victims, 60, attacker=sources[is_hit])
    world.push(victims, (world.positions(victims) - origins[is_hit]) / 2)
    world.emit(SLAM, centres, SLAM_M)
