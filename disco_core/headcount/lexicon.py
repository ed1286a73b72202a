"""The words that head counts are read from. Nouns are singular, and take their plural by rule or from `plurals`."""

# Nouns that are people wherever they stand. Others may only describe the next word, as in "a cowboy hat".
plain = "boy gentleman girl guy lady man person woman"

# Nouns that could be anyone of a group, as the plain ones could.
general = """adult brunette child companion elder female figure friend individual kid male member participant redhead
relative senior stranger subject teen teenager toddler year-old youngster youth"""

# Nouns that name a whole party, which the prompt may go on to break down: "three friends, two men and a woman".
umbrella = """adult character classmate co-worker colleague couple coworker duo family figure friend group human
individual member person professional quartet quintet sibling subject team trio"""

# Nouns that are people when counted in the plural, but often something else in the singular: "an hourglass figure".
doubtful = """alien android angel boxer character fan figure local mate model professional regular robot shepherd
speaker subject"""

# Relatives, and nouns that tell a sex.
kin = """aunt baby brother child cousin dad daughter father grandchild granddaughter grandfather grandma grandmother
grandpa grandparent grandson husband infant matriarch mom mother mum nephew newborn niece parent patriarch sibling
sister son twins uncle wife"""
male = """boy boyfriend brother businessman dad dude father fiance fiancé fisherman gentleman grandfather grandpa
grandson groom groomsman guy husband king lad male man monk nephew policeman prince schoolboy son uncle waiter"""
female = """actress aunt ballerina bride bridesmaid businesswoman daughter female fiancee fiancée gal geisha girl
girlfriend goddess granddaughter grandma grandmother lady maid mom mother mum niece nun policewoman princess queen
schoolgirl sister waitress wife witch woman"""

# Any other noun for people.
people = """accountant acrobat activist actor administrator admirer adolescent adventurer adviser advisor agent
alchemist ally analyst anesthesiologist angler announcer antagonist apothecary applicant apprentice archaeologist archer
architect artisan artist assassin assistant associate astronaut astronomer athlete attendant attendee attorney
auctioneer author aviator babysitter bachelor backpacker baker bandit bandleader bandmate banker barbarian barber bard
barista barkeep bartender bassist batter beekeeper beggar beginner bellhop bestie bff bicyclist biker biologist
birdwatcher bishop blacksmith bloke blonde bodybuilder bodyguard boss botanist bouncer brewer bridegroom bro broker
buddy builder businessperson busker butcher butler buyer bystander caddie cadet cameraman camper candidate captain
captive caregiver caretaker carpenter cashier catcher celebrity cellist ceo champion chancellor chauffeur cheerleader
chef chemist chief chum citizen civilian cleaner cleric clerk client climber clown coach coder colonel comedian
commander commuter competitor composer comrade conductor conscript consultant contestant contractor cook cop cosmonaut
cosplayer councillor councilor counselor courier courtier cowboy cowgirl craftsman crewman crewmate crewmember criminal
crook curator customer cyborg cyclist dancer deckhand delegate demon dentist deputy designer detective developer
diplomat director diver dj doctor doppelganger dowager drinker driver druid drummer dwarf ecologist editor electrician
elf emperor employee empress enemy engineer enthusiast entrepreneur escort executioner executive expert explorer fairy
farmer farrier fellow fencer fighter filmmaker finalist firefighter fireman fitter flatmate florist flutist foe
footballer footman foreman founder freshman friar frontman gamer gangster gardener gatekeeper gaucho geologist ghost
gladiator glassblower gnome goalie goalkeeper goblin god golfer gondolier governess graduate granny guard guardian guest
guide guitarist gymnast hacker hairdresser headmaster healer henchman herder hermit hero heroine hiker hippie hipster
hobbit hobbyist homie horseman host hostage hostess housemate hunter idol illustrator imam influencer inmate innkeeper
inspector instructor intern interviewer inventor ironworker janitor jockey jogger journalist judge juggler juror kayaker
keyboardist knight laborer labourer landlord lawyer leader learner lecturer librarian lieutenant lifeguard lord lover
lumberjack luthier machinist mage magician maiden maiko manager marine mayor mechanic medalist medallist medic mentor
mercenary merchant mermaid midwife miner minion minister missionary motorcyclist mountaineer mourner musician nanny
narrator neighbor neighbour newcomer newlywed ninja nobleman nomad novice nurse occupant octogenarian officer ogre
onlooker operator opponent orc organizer orphan outlaw owner painter pal paladin paleontologist panelist paramedic
partner partygoer passenger passer-by passerby pastor patient patron peasant pedestrian peer pensioner percussionist
performer pharmacist photographer physician physicist pianist picker pilgrim pilot pioneer pirate player plumber poet
politician postman potter practitioner preacher presenter president preteen priest priestess principal prisoner producer
professor programmer protagonist protester psychologist pupil rabbi racer rancher ranger rapper rebel receptionist
recruit referee refugee reporter rescuer researcher resident retiree rider rival robber rogue rookie roommate rower
runner sailor salesman saleswoman samurai saxophonist scholar schoolchild schoolmate scientist scout scuba-diver
sculptor seamstress secretary seller senator sentry sergeant servant shaman sheriff shoemaker shopkeeper shopper
sidekick singer skateboarder skater skier skydiver slave sniper snowboarder soldier sommelier songwriter sorcerer
sorceress specialist spectator sportsman spouse sprinter spy squire stevedore steward stewardess student stylist suitor
sunbather superhero supermodel supervisor supporter surfer surgeon surveyor survivor suspect sweetheart swimmer
swordsman tailor teacher teammate technician therapist thief thug tourist trader trainee trainer traveler traveller
trekker troll trooper trumpeter tutor twin umpire vacationer vampire vendor veteran veterinarian victim viking villager
villain violinist violist visitor vocalist volunteer wanderer warlock warrior watchmaker weaver weightlifter welder
widow widower winner witness wizard worker workman worshipper wrestler writer yogi zombie zookeeper"""

# Several people, of a number that only "of four" or the like can give.
crowds = """army audience auditorium band bunch choir clan class committee congregation council crew crowd ensemble
entourage family folk gang group household jury me mob myself orchestra paparazzi parade party-goers police posse
procession protest retinue somebody someone squad team throng tribe troupe"""

# Nouns that are certainly not people.
things = """abacus accent accessory action afro afternoon age air airplane airport aisle album alley altar amphitheater
angle animal ankle anorak aperture apple apron aquarium arch archway area arena arm armchair armor armour armrest arrow
art aspect atmosphere attire aura autumn avenue awning axe back backdrop background backpack bacon badge bag bakery
balcony ball balloon bamboo bandage bandana bang bank banner banter bar barn barrel base baseball basket basketball bass
bat bath bathroom baton battle bay bazaar beach bead beaker beam beanie bear beard beauty bed bedroom bee beer bell belt
bench beret berry bicycle bike bikini bin binder binoculars bird blade blanket blazer bleacher blender blind block
blossom blouse blueprint blur blush board boardwalk boat boater bob body bokeh bomber bonfire bonnet book bookcase
bookshelf boot booth border bottle boulder boulevard bouquet bow bowl bowler box bracelet braid branch brand bread
breakfast breath breeze brick bridge briefcase brooch broom brow brunch brush bubble bucket buckle build building bulb
bull bun bunny burger burner bus bush butterfly button buzzcut cabin cabinet cable cactus cafe café cake calm
camaraderie camel camera camp campfire campus can canal candle candy cane canister cannon canoe canon canopy canvas
canyon cap cape car card cardigan carpet carriage carrot cart case cast castle cat cathedral cave ceiling cello center
centre chain chair chalk chalkboard chamber champagne chandelier chapel charm chart chatter cheek cheekbone cheese
cherry chess chessboard chest chicken chimney chin chino chocolate choker church cider cigar cigarette cinema cinestill
circle city classroom clay cliff clinic clipboard cloak clock close-up closeup cloth clothe clothing cloud club cluster
clutch clutter coast coat cobblestone cocktail coffee coin collar collarbone color colour column comb comfort compass
computer concert cone confetti console container contrast controller cooker cookie cooler copper corgi corner corridor
corset costume cottage cotton couch counter country countryside court courtyard cover coverall cow crane crate cream
creek croissant crop crow crown crystal cuff cup cupcake curl curtain cushion cut cylinder daisy dance dawn day deck
decor deer demeanor demeanour denim depth descent desert design desk dessert detail diagram diamond dimple diner dinner
dinosaur diploma dirt dish display divider dock document dog doll dolphin dome donkey door doorway dough dragon drama
drawer drawing dreadlock dress drill drink driveway drone drop drum dslr duck duffel dune dungaree dusk dust duster
décor eagle ear earring earth ease easel edge effect egg ektar elbow elephant elevator ember emotion end energy engine
envelope environment ethnicity evening event exercise exterior eye eyebrow eyelash eyeliner fabric facade face factory
fair farm farmhouse feather fedora feel fence fern ferry festival field film filter finger fir fire fireplace fireworks
fish fist flag flame flannel flare flash flashlight flask fleece floor flour flower flute flyer focus fog folder foliage
food foot football forearm foreground forehead forest fork form fountain fox frame freckle freezer fridge friendship
fringe frisbee frog front frost fruit fujifilm fun fur gallery game garage garden garland gate gaze gear gem gesture
geyser gift giraffe glance glass glasses glimmer glitter globe glove glow goat goatee goggles gold goose gown gradient
grain grape grass gravel greenery greenhouse grill grin ground guitar gun gym hair haircut half hall hallway hammer
hammock hamper hamster hand handbag handle hangar harbor harbour harmony harness harp hasselblad hat hay haze head
headband headlamp headphone headscarf headset heart hearth heat heater hedge heel helicopter helmet herb highlight hijab
hill hillside hip holiday holster home hood hoodie hoop horizon horn horse hose hospital hotel hour house hue humor hut
ice idea illustration image ink insect instrument interior iphone iron island ivy jacket jar jaw jawline jean jeep
jersey jewel jewellery jewelry joke joy jug juice jumper jumpsuit jungle kayak kettle key keyboard khaki kimono kit
kitchen kite kitten knee knife knit knot kodak lab label labrador lace ladder lake lamb lamp landscape lane lantern
lanyard lap lapel laptop latte laugh laughter lavender lawn layer leaf leash leather ledge left leftover leg legging
leica lemon lemonade length lens letter level library life light lighthouse lighting lily limousine line linen lion lip
lipstick llama loaf loafer lobby lock locker loft log logo look lot lounge luggage lunch machine magazine makeup mall
mane manner mansion map maple marble marina marker market marshmallow mask mast masterpiece mat meadow meal meat medal
meeting menu metal mic microphone microscope middle midnight milk milkshake mirror mist mixer moment monitor monkey mood
moon morning moss motorcycle mountain moustache mouth movie mud mug mural muscle museum music mustache nail napkin
nature neck necklace neckline necktie neon net newspaper night nikon noodle noon nose note notebook notepad number oak
oar object ocean odor office oil orange orchard ornament outfit oven overall overcoat overlook owl pace pack paddle page
paint painting pajama palace palette palm pan pancake panda panel pant paper parasol park parka parrot part party pasta
pastel pastry patch path patio pattern pavement pavilion peace peak pearl pen pencil pendant penguin perspective pet
petal phone photo photograph photography piano picnic picture pie piece pier pig pigeon pigtail pillar pillow pin pine
pint pipe pistol pitch pitcher pizza place plaid plain plane planet plank plant planter plate platform platter
playground plaza pocket podium point polaroid pole polo poncho pond pony ponytail pool popcorn porch pore port portra
portrait pose post poster pot potato pottery present pride print printer profile projector prop propeller prototype pub
puddle pullover pumpkin puppy purse puzzle quality quilt rabbit race rack racket radio raft rafter rail rain rainbow
raincoat range rapport ratio ray razor realism redwood reed render resort rest restaurant result retriever rhythm ribbon
rice ridge rifle right rim ring ripple river road robe rock rocket rod roll romper roof rooftop room rope rose route row
rubble ruby rug ruin runway sack saddle sail salad salon sand sandal sandwich sapphire sari sash satchel satin saucer
saxophone scale scanner scar scarf scene school scooter score screen scroll scrub sculpture sea seagull season seat
selfie sense set shack shade shadow shape shawl sheep sheet shelf shell shelter shield shimmer ship shirt shoe shop
shore shoreline shorts shot shoulder shovel shower shrub shutter side sidewalk sign silhouette silk silver sink site
size skateboard sketch sketchbook ski skin skirt sky skyline skyscraper slack sled sleeve slice slicker slipper slope
smartphone smile smirk smock smoke snack snail snake sneaker snow snowflake snowman sock soda sofa softness soil sony
soup space spaceship spade spark spear speed spice spirit splash splatter splendor spoon spot spray spring square stack
stadium staff stage stain stair staircase stall stance stand star station statue steam steamer steel stem step
stethoscope stick sticker still stocking stone stool stopwatch store storm story stove strand strap straw strawberry
streak stream streamer street streetlamp string stripe stroller stubble studio style subway suit suitcase sum summer
summit sun sunbeam sundress sunflower sunglasses sunrise sunset sunshine supermarket surf surface surfboard suspender
swan sweat sweater sweatshirt swimsuit swing sword symmetry t-shirt table tablet taco tag tank tape tapestry tattoo
tavern taxi tea teacup teapot tear teeth telescope television temple tent terrace terrain terrier text theater theme
thermos thigh thumb thunder tiara ticket tide tie tiger tile timber time toast toaster toe tomato tone tool tooth top
torch torso touch towel tower town toy track tractor trade traffic trail trailer train trainers trawler tray tree trim
trip tripod trombone trophy trouser truck trumpet trunk tub tulip tumbler tunic tunnel turban turtleneck tutu tuxedo tv
twilight umbrella uniform valley van vapor vase vault vegetable vehicle veil velvet vest vibe view viewer vignette
village vine vineyard violin visor visual volume wagon waist waistcoat walk wall wallpaper wand wardrobe warehouse
warmth watch water watercolor waterfall wave way weapon weather wedding weight wetsuit wheat wheel wheelchair whisker
whiteboard wig wildflower wind windbreaker windmill window wine wing winter wire wolf wood wool word work workbench
workshop world wreath wrench wrinkle wrist yacht yard year yoga zebra zipper"""

# May describe a person, and stand before a comma: "three tall, thin and happy men".
adjectives = """adorable african american ancient arab asian athletic attractive average bald bearded beautiful big
black blond blonde blue brave bright british brown burly busy calm casual caucasian cheerful chinese chubby clear close
confident cool cozy crisp crying curly curvy cute dark dear deep different dirty distinct diverse dramatic drunk eager
east eastern elder elderly eldest elegant european evil excited fair fat female fierce fit freckled french fresh
friendly gentle german glamorous golden good gorgeous gray great green grey grinning grumpy handsome happy healthy
hispanic identical indian irish italian japanese joyful junior kind korean lanky large latina latino laughing lean light
little lively lone lonely long lovely male mature medieval mexican middle middle-aged modern muddy muscular narrow
native natural neutral new newborn nigerian northern old older oldest olive orange pale petite pink playful plump polite
pregnant pretty proud purple quiet real realistic red retired rich round russian rustic sad same senior serious sexy
sharp short shy silly single skinny sleepy slender slim small smiling smooth soft sole south southern spanish sporty
stern stocky stout straight strong sturdy stylish sunny sweet tall teenage tender thick thin tiny tired twin unique
visible warm wavy wealthy weary western wet white wide wild wiry wise yellow young younger youngest youthful"""

# Stand for one of a group: "the taller", "the others".
degrees = """elder eldest final former larger largest last latter leftmost next older oldest other others rightmost
shorter shortest smaller smallest some taller tallest younger youngest"""

# Any other verb.
verbs = """add adjust appear bathe bend blur break bring burn capture carry cast catch check chew climb close complete
consist contain convey cover create cross crouch cup curl cut dangle depict dominate doze draw drift drink eat emphasize
enhance enter envelop evoke face fade fall feature feed fill filter find flank float flow fly form frame gather gaze
give glint glisten glow grip hang hide highlight hold hover hurry illuminate include keep lead lean lend lie lift light
line look loom make occupy open perch pick place point portray pour press pull push put raise reach read reflect remain
rest reveal ride rise roll run seem set share shine show sip sit sleep sparkle spill spread squat stand steady stir
stream stretch suggest surround sweep take throw tilt touch tower turn use wait wave work"""

# What only people do.
human_verbs = """applaud approach beam chat cheer clap cry dance examine frown gesture giggle glance grin hand jog join
kneel laugh listen nod peek perform play pose pray propose serve shout sing smile smirk speak stare stroll talk walk
watch wear whisper"""

# What is done to a person.
social_verbs = """address arrest chase comfort confront congratulate console cuddle duel embrace escort fight follow
greet help hug interrogate interview kiss marry meet rescue scold teach thank tickle welcome wrestle"""

# What follows one of these may be someone more.
company = "alongside amid among before behind beside between opposite plus versus vs with"

# Give a person a place within the group.
places = """back beside between bottom center centre closest edge end fifth finally first flanking foreground fourth
front head last left leftmost middle nearest opposite right rightmost row second side sixth third top"""

# Set a person apart from the group.
outside = "approaches approaching background distance distant enters joins passing past"

# People who are described so are background.
blur = "blur blurred blurry defocused indistinct out-of-focus"

# In a text with one of these, someone who is named may not be there.
absence = """about call doll dream dreaming expecting facetime figurine grave imagining letter locket memory mirror miss
missing mourning phone poster reflection remembering screen tattoo texting thinking tv video waiting"""

# "A statue of a man" shows no man.
likenesses = """bust chess cutout doll figurine gingerbread lego mannequin mural plastic poster sculpture statue tattoo
toy wax"""

# Make a number inexact.
hedges = """about almost approximately around dozen dozens few hundred hundreds least many maybe million most multiple
nearly numerous or over roughly several than thousand thousands under various"""

# No noun phrase reaches across these.
stops = """above across after against all alone along also although and are as asleep at atop awake away be because been
being below beneath beyond both but by can down during exactly featuring for from had has have having he here herself
him himself how if in including inside into is it just like near next nor of off on only onto out outside past per she
showing shows so that them themselves then there they though through throughout to together toward towards underneath
until up upon us via was wear wearing wears were what when where which while who whom whose why within yet"""

# Articles, numbers and "and" in other languages that use the Latin alphabet.
foreign = """avec cinco cinq cinque con cuatro deux dois dos drei drie duas dwa een ein eine einem einer et fünf mit och
og quatre quattro tre tres trois trzy três två twee uma un una und une uno vier y zwei"""

# A number before one of these is a measure: "50 mm".
units = """am bit bits cm d day days degree degrees feet foot fps ft hour hours inch inches k kg km lb lbs m meter
meters metre metres mile miles minute minutes mm mp o'clock p percent pm point px second seconds star week weeks
years"""

# A number after one of these is a name: "size 8".
labels = """apollo chapter ektar engine formula grade iso level mark no number portra room route score size top v
version year"""

# In order.
numbers = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
eighteen nineteen"""
tens = "twenty thirty forty fifty sixty seventy eighty ninety"
ordinals = "first second third fourth fifth sixth seventh eighth ninth tenth"

# Who may be serving a party, and not be part of it.
staff = "barista bartender cashier chef guide photographer vendor waiter waitress"

# Whom they may be serving.
guests = "colleague couple customer family friend guest man tourist woman"

# Someone who is named after one of these is not there.
absent_after = """book-about dream-about dreaming-about dreaming-of gift-for gift-from grace-of letter-from letter-to
message-from note-from novel-about postcard-from reminiscent-of story-about style-of thinking-about thinking-of
waiting-for waits-for"""

# Things whose last word is also a noun for people.
compounds = """australian-shepherd boy-next-door cassette-player cd-player dvd-player german-shepherd girl-next-door
high-five lady-bug lady-finger man-bun man-cave man-made mouth-guard mp3-player record-player screw-driver shin-guard
snow-angel travel-guide vacuum-cleaner"""

# Describe only people.
human_looks = """bald bearded burly elderly freckled gray-haired lanky middle-aged mustached petite silver-haired stocky
teenage white-haired young"""

sets = {
    "couple": 2,
    "duo": 2,
    "pair": 2,
    "trio": 3,
    "quartet": 4,
    "quintet": 5,
    "sextet": 6,
    "septet": 7,
    "octet": 8,
    "twins": 2,
    "triplets": 3,
    "quadruplets": 4,
    "quintuplets": 5,
    "newlyweds": 2,
}

plurals = {
    "people": "person",
    "peoples": "person",
    "ppl": "person",
    "businesspeople": "businessperson",
    "children": "child",
    "grandchildren": "grandchild",
    "schoolchildren": "schoolchild",
    "dwarves": "dwarf",
    "elves": "elf",
    "thieves": "thief",
    "wives": "wife",
    "wolves": "wolf",
    "passersby": "passerby",
    "passers-by": "passer-by",
    "bookshelves": "bookshelf",
    "leaves": "leaf",
    "shelves": "shelf",
    "scarves": "scarf",
    "knives": "knife",
    "loaves": "loaf",
    "feet": "foot",
    "geese": "goose",
}
